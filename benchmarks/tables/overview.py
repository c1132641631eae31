"""The blocks that draw on many result files: the headline figures, and the hardware."""

from statistics import mean

from benchmarks.shared import record
from benchmarks.tables.layout import SETS, table
from benchmarks.tables.speed import NETWORKS, speedup
from benchmarks.tables.students import draws_of

_SHOWN = (
    *("small_sets", "photos", "label_order_test", "page", "duplicates", "curated_labels"),
    *("concept_codes_test", "shortcuts", "concept_cost", "tasks", "task_costs", "intervals"),
    *("comparisons", "copies", "versus_lightly", "networks", "gpu", "codes", "claims"),
    *("selection", "head_tasks"),
)


def hardware() -> str:
    found: dict[str, dict[str, None]] = {}
    for name in _SHOWN:
        # Some files grow a run at a time, so their runs may be from different machines.
        whole = record.read(name)
        for result in [x for x in whole.get("runs", ()) if "hardware" in x] or [whole]:
            found.setdefault(record.describe(result), {})[f"`{name}`"] = None
    return "\n".join(f"- {', '.join(files)}: {text}" for text, files in found.items())


def headline() -> str:
    def accuracies(way: str) -> str:
        return " and ".join(f"{mean(x['test'] for x in draws_of(way, name)):.1%}" for name in SETS)

    results = record.read("versus_lightly")
    theirs, ours = results["lightly"], results["keras_ssl"][-1]
    rows = [
        [
            "A 4 MB classifier from 100 labels, on two sets",
            accuracies("student"),
            f"{accuracies('start')} for the frozen download",
        ],
        [
            f"Training speed on {' and '.join(NETWORKS.values())}",
            " and ".join(f"{speedup(x):.1f}x" for x in NETWORKS),
            "1x for lightly",
        ],
        [
            f"CIFAR-10 kNN after {theirs['seconds'] / 60:.0f} minutes, each with its own recipe",
            f"{ours['knn']:.1%}",
            f"{theirs['knn']:.1%} for lightly",
        ],
    ]
    return table(["On two CPU cores ([methods](docs/results.md))", "keras-ssl", "Baseline"], rows)


BLOCKS = (hardware, headline)
