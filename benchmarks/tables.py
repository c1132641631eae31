"""Rewrites the figures in the README and the docs from the result files.

Usage: python benchmarks/tables.py
"""

import json
import re
import statistics
from pathlib import Path

import claim_tables
import record
from layout import table

ROOT = Path(__file__).parent.parent
NETWORKS = {"convnet": "ConvNet", "resnet18": "ResNet-18"}
TAPS = ("backbone", "projection")
METRICS = ("knn_top1", "linear_top1")


def hardware() -> str:
    names = ("quickstart", "methods", "versus_lightly", "costs", "streaming", "frozen")
    measured = [(f"`{name}`", record.read(name)) for name in (*names, "convolutions")]
    # These files grow a run at a time, so their runs may be from different machines.
    measured += [(f"`flagship` in {x['precision']}", x) for x in record.read("flagship")["runs"]]
    measured += [(f"`few_labels` of `{x['entry']}`", x) for x in record.read("few_labels")["runs"]]
    found: dict[str, dict[str, None]] = {}
    for label, result in measured:
        found.setdefault(record.describe(result), {})[label] = None
    return "\n".join(f"- {', '.join(files)}: {text}" for text, files in found.items())


def sample_scores() -> dict:
    rows = record.read("quickstart")["results"]
    return {(x["tap"], x["metric"], x["model"]): f"{x['value']:.1%}" for x in rows}


def quickstart() -> str:
    scores, seconds = sample_scores(), record.read("quickstart")["seconds"]
    columns = [(m, model) for m in METRICS for model in ("trained", "initial")]
    taps = dict.fromkeys(tap for tap, *_ in scores)
    rows = [[f"`{tap}`", *(scores[tap, *column] for column in columns)] for tap in taps]
    header = ["Tap", "kNN", "kNN untrained", "Linear", "Linear untrained"]
    return f"{table(header, rows)}\n\nThe whole command takes {seconds:.0f} s."


def methods() -> str:
    runs = record.read("methods")["runs"]
    rows = [[x["method"], f"{x['untrained_knn']:.1%}", f"{x['knn']:.1%}"] for x in runs]
    return table(["Method", "Untrained", "Trained"], rows)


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


def streaming() -> str:
    results = record.read("streaming")
    rows = [
        [f"`{x['command']}`", f"{x['files']:,}", x["seconds"], x["peak_mib"]]
        for x in sorted(results["sizes"], key=lambda x: x["command"], reverse=True)
    ]
    folder, memory = (statistics.median(x) for x in results["images_per_second"].values())
    return (
        f"{table(['Command', 'Files', 'Seconds', 'Peak MiB'], rows)}\n\nFrom the second epoch on, "
        f"the folder trains at {folder:.0f} images a second and arrays in memory at {memory:.0f}, "
        f"which is {results['share']:.0%}."
    )


def frozen() -> str:
    rows = []
    for x in record.read("frozen")["runs"]:
        trained = [row for row in x["results"] if row["model"] == "trained"]
        linear = {row["tap"]: row["value"] for row in trained if row["metric"] == "linear_top1"}
        shares = x["sparsity"], x["class_consistency"], linear["backbone"], linear["projection"]
        rows.append([f"`{x['head']}`", f"{x['seconds']:.0f}", *(f"{y:.1%}" for y in shares)])
    header = ["Head", "Seconds", "Sparsity", "Class consistency", "Linear before", "Linear after"]
    return table(header, rows)


def zoo_entry(name: str) -> tuple[dict, dict]:
    """The manifest, and its scores by tap and metric."""
    manifest = json.loads((ROOT / "zoo" / name / "manifest.json").read_text())
    trained = (row for row in manifest["results"] if row["model"] == "trained")
    return manifest, {(row["tap"], row["metric"]): row["value"] for row in trained}


def zoo() -> str:
    rows = []
    for name in sorted(path.parent.name for path in ROOT.glob("zoo/*/manifest.json")):
        x, found = zoo_entry(name)
        scores = (f"{found[tap, metric]:.1%}" for tap in TAPS for metric in METRICS)
        size, minutes = x["weights"]["size"] / 1e6, x["compute"]["seconds"] / 60
        time = f"{minutes:.0f}" if minutes >= 1 else "under 1"
        steps = f"{x['compute']['steps']:,}"
        rows.append([f"[`{name}`](zoo/{name})", *scores, steps, time, f"{size:.1f}"])
    header = ["Name", "Backbone kNN", "Linear", "Projection kNN", "Linear"]
    return table([*header, "Steps", "Minutes", "MB"], rows)


def flagship() -> str:
    rows = []
    for x in record.read("flagship")["runs"]:
        changes = {key.split(".")[-1]: value for key, value in x["settings"].items()}
        epochs = changes.pop("epochs")
        # The depth shows in the filters.
        text = ", ".join(f"`{key}={value}`" for key, value in changes.items() if key != "strides")
        figures = epochs, x["precision"], f"{x['seconds']:.0f}", f"{x['knn']:.1%}"
        rows.append([text or "None", *figures])
    return table(["Changes to the default", "Epochs", "Precision", "Seconds", "kNN"], rows)


def few_labels() -> str:
    rows = [
        [f"`{x['entry']}`", *(f"{statistics.mean(x[key]):.1%}" for key in (*TAPS, "scratch"))]
        for x in record.read("few_labels")["runs"]
    ]
    return table(["Entry", "Probe on the backbone", "On the projection", "From scratch"], rows)


def headline() -> str:
    results, scores = record.read("versus_lightly"), sample_scores()
    ours, goal = results["keras_ssl"], results["lightly"]["knn"]
    five = statistics.mean(x["knn"] for x in ours if x["settings"]["max_time"] == "5m")
    sooner = min(x["seconds"] for x in ours if x["knn"] >= goal)
    before, after = (scores["backbone", "linear_top1", model] for model in ("initial", "trained"))
    longest, found = zoo_entry("cifar10-flagship")
    minutes = longest["compute"]["seconds"] / 60
    rows = [
        [
            f"CIFAR-10 kNN of `cifar10-flagship`, after {minutes:.0f} minutes without labels",
            f"{found['backbone', 'knn_top1']:.1%}",
        ],
        ["CIFAR-10 kNN after `--max-time 5m`, without labels, mean of 3 seeds", f"{five:.1%}"],
        [
            f"Time to pass the {goal:.1%} that lightly's ordinary recipe has after 20 minutes",
            f"{sooner:.0f} s",
        ],
        *(
            [
                f"Images a second on {name}, same work, over lightly's best",
                f"{speedup(key):.2f} times",
            ]
            for key, name in NETWORKS.items()
        ),
        ["Linear accuracy on the bundled sample, untrained and trained", f"{before}, {after}"],
    ]
    return table(["On two CPU cores ([method](docs/results.md))", "Result"], rows)


def filled(text: str) -> str:
    """Each `<!-- name -->` block gets the output of the function of that name."""
    blocks = (hardware, quickstart, methods, race, throughput, speedups, costs, headline)
    blocks += (streaming, frozen, zoo, flagship, few_labels, convolutions, *claim_tables.BLOCKS)
    makers = {block.__name__: block for block in blocks}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- /\1 -->",
        lambda found: f"<!-- {found[1]} -->\n{makers[found[1]]()}\n<!-- /{found[1]} -->",
        text,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        page.write_text(filled(page.read_text()))
