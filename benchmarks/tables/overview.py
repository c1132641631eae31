"""The blocks that draw on many result files: the headline figures, and the hardware."""

import statistics

from benchmarks.shared import record
from benchmarks.tables import students
from benchmarks.tables.accuracy import sample_scores, zoo_entry
from benchmarks.tables.layout import table
from benchmarks.tables.speed import NETWORKS, speedup


def hardware() -> str:
    names = ("quickstart", "versus_lightly", "costs", "streaming", "frozen")
    measured = [(f"`{name}`", record.read(name)) for name in (*names, "convolutions")]
    # These files grow a run at a time, so their runs may be from different machines.
    measured += [(f"`flagship` in {x['precision']}", x) for x in record.read("flagship")["runs"]]
    measured += [(f"`few_labels` of `{x['entry']}`", x) for x in record.read("few_labels")["runs"]]
    measured += [(f"`methods` in {x['precision']}", x) for x in record.read("methods")["runs"]]
    measured += [(f"`gpu` on {x['backend']}", x) for x in record.runs_so_far("gpu")]
    for name in (
        "photos",
        "photos_int8",
        "student_tuning",
        "method_tuning",
        "head_tuning",
        "heads",
        "photo_race",
        "index",
        "page",
    ):
        measured += [(f"`{name}`", x) for x in record.read(name)["runs"]]
    measured += [("`versus_release`", x) for x in record.runs_so_far("versus_release")]
    measured += [
        (f"`{x}`", record.read(x))
        for x in ("micro_batches", "upkeep", "scaling", "duplicates", "curated_labels")
        if record.exists(x)
    ]
    found: dict[str, dict[str, None]] = {}
    for label, result in measured:
        found.setdefault(record.describe(result), {})[label] = None
    return "\n".join(f"- {', '.join(files)}: {text}" for text, files in found.items())


def headline() -> str:
    results, scores = record.read("versus_lightly"), sample_scores()
    ours, goal = results["keras_ssl"], results["lightly"]["knn"]
    five = statistics.mean(x["knn"] for x in ours if x["settings"]["max_time"] == "5m")
    sooner = min(x["seconds"] for x in ours if x["knn"] >= goal)
    before, after = (scores["backbone", "linear_top1", model] for model in ("initial", "trained"))
    longest, found = zoo_entry("cifar10-flagship")
    minutes = longest["compute"]["seconds"] / 60
    teacher, student = (students.by_name()[name] for name in ("teacher", "student"))
    rows = [
        [
            f"Imagenette kNN of a {student['weights'] / 1e6:.1f}M-weight student of DINOv2, after "
            f"its teacher's {teacher['pass_seconds'] / 60:.0f}-minute pass and `--max-time 10m`",
            f"{student['all_labels']['knn_top1']:.1%}",
        ],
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


BLOCKS = (hardware, headline)
