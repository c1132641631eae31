"""The blocks that draw on many result files: the headline figures, and the hardware."""

from benchmarks.shared import record
from benchmarks.tables.layout import table
from benchmarks.tables.speed import NETWORKS, speedup


def hardware() -> str:
    names = ("quickstart", "versus_lightly", "costs", "task_costs", "codes", "networks")
    measured = [(f"`{name}`", record.read(name)) for name in (*names, "convolutions")]
    # These files grow a run at a time, so their runs may be from different machines.
    measured += [(f"`flagship` in {x['precision']}", x) for x in record.read("flagship")["runs"]]
    measured += [(f"`few_labels` of `{x['entry']}`", x) for x in record.read("few_labels")["runs"]]
    measured += [(f"`methods` in {x['precision']}", x) for x in record.read("methods")["runs"]]
    measured += [(f"`gpu` on {x['backend']}", x) for x in record.runs_so_far("gpu")]
    for name in (
        "intervals",
        "versus_release",
        "photos",
        "photos_int8",
        "student_tuning",
        "pretrained_tuning",
        "small_sets",
        "method_tuning",
        "head_tuning",
        "photo_race",
        "page",
        "tasks",
        "selection",
    ):
        measured += [(f"`{name}`", x) for x in record.runs_so_far(name)]
    measured += [
        (f"`{x}`", record.read(x))
        for x in ("micro_batches", "upkeep", "scaling", "duplicates", "copies", "curated_labels")
        if record.exists(x)
    ]
    found: dict[str, dict[str, None]] = {}
    for label, result in measured:
        found.setdefault(record.describe(result), {})[label] = None
    return "\n".join(f"- {', '.join(files)}: {text}" for text, files in found.items())


def headline() -> str:
    results = record.read("versus_lightly")
    theirs, ours = results["lightly"], results["keras_ssl"][-1]
    rows = [
        *(
            [f"Images a second for the same work, on {name}", f"{speedup(key):.2f} times lightly's"]
            for key, name in NETWORKS.items()
        ),
        [
            f"CIFAR-10 kNN after {theirs['seconds'] / 60:.0f} minutes, each with its own recipe",
            f"{ours['knn']:.1%}, and lightly {theirs['knn']:.1%}",
        ],
    ]
    return table(
        ["On two CPU cores ([method](docs/results/speed.md#beside-lightly))", "keras-ssl"], rows
    )


BLOCKS = (hardware, headline)
