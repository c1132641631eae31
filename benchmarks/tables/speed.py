"""The tables of time and memory."""

from benchmarks.shared import record
from benchmarks.tables.layout import table

NETWORKS = {"convnet": "ConvNet", "resnet18": "ResNet-18"}


def race() -> str:
    results = record.read("versus_lightly")
    named = [("lightly", results["lightly"])]
    named += [(f"`--max-time {x['settings']['max_time']}`", x) for x in results["keras_ssl"]]
    rows = [
        [name, x["seed"], f"{x['seconds']:.0f}", x["steps"], f"{x['knn']:.1%}"] for name, x in named
    ]
    return table(["Run", "Seed", "Seconds", "Steps", "kNN"], rows)


def throughput() -> str:
    results = record.read("versus_lightly")
    rows = []
    for x in results["throughput"]:
        setup = x["setup"]
        layout = "`channels_last`" if setup.get("channels_last") else "plain"
        name = setup.get("backend") or f"{layout}, workers: {setup['workers']}"
        share = x["gflops"] / results["matrix_product_gflops"]
        figures = x["images_per_second"], f"{share:.0%}", x["peak_mib"], x["startup_seconds"]
        rows.append(
            [NETWORKS[x["network"]], f"{x['library']}, {name}", setup["precision"], *figures]
        )
    header = ["Network", "Set-up", "Precision", "Images/s", "Share", "Peak MiB", "Start-up (s)"]
    rate = results["matrix_product_gflops"]
    return f"{table(header, rows)}\n\nThe share is of {rate} GFLOP/s, a float32 product in NumPy."


def speedup(network: str, precision: str | None = None) -> float:
    def best(library: str) -> float:
        return max(
            x["images_per_second"]
            for x in record.read("versus_lightly")["throughput"]
            if (x["network"], x["library"]) == (network, library)
            and precision in (None, x["setup"]["precision"])
        )

    return best("keras-ssl") / best("lightly")


def speedups() -> str:
    rows = [
        [name, *(f"{speedup(key, p):.2f}" for p in ("float32", None))]
        for key, name in NETWORKS.items()
    ]
    return table(
        ["Our rate over lightly's best", "Both in float32", "Each at its best precision"], rows
    )


def convolutions() -> str:
    rows = []
    for x in record.read("convolutions")["runs"]:
        stock, ours = (x["images_per_second"][key] for key in ("stock", "filtered"))
        rows.append([x["network"], x["batch_size"], stock, ours, f"{ours / stock:.2f}"])
    return table(["Network", "Batch", "Images/s without", "With", "Ratio"], rows)


def costs() -> str:
    results, parts = record.read("costs"), []
    for part, size, label in (("rows", "rows", "Rows"), ("batches", "batch_size", "Batch size")):
        cells = {(x["name"], x[size]): f"{x['seconds']:.3g} s" for x in results[part]}
        if part == "rows":
            # A loss is timed on its second call, which reuses the first one's memory.
            for x in results[part]:
                cells[x["name"], x[size]] += f", {x['extra_mib']} MiB"
        names, sizes = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
        rows = [[name, *(cells[name, n] for n in sizes)] for name in names]
        parts.append(table([label, *(f"{n:,}" for n in sizes)], rows))
    rows = [
        [
            x["precision"],
            f"{1000 * x['step_seconds']:.0f} ms",
            f"{x['ldreg']:+.1%}",
            f"{x['bottleneck']:+.1%}",
        ]
        for x in results["steps"]
    ]
    parts.append(table(["Default step, batch 256", "Alone", "LDReg", "Bottleneck, alpha 2"], rows))
    return "\n\n".join(parts)


BLOCKS = (race, throughput, speedups, convolutions, costs)
