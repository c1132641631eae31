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


def speedup(network: str) -> float:
    def best(library: str) -> float:
        return max(
            x["images_per_second"]
            for x in record.read("versus_lightly")["throughput"]
            if (x["network"], x["library"]) == (network, library)
        )

    return best("keras-ssl") / best("lightly")


BLOCKS = (race, throughput)
