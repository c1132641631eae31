"""The tables of accuracies, and of the zoo."""

import statistics

import numpy as np

from benchmarks.shared import record
from benchmarks.tables.layout import table

TAPS = ("backbone", "projection")
METRICS = ("knn_top1", "linear_top1")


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
    runs = sorted(record.read("methods")["runs"], key=lambda x: -x["knn"])
    rows = [
        [x["method"], x["precision"], f"{x['untrained_knn']:.1%}", f"{x['knn']:.1%}"] for x in runs
    ]
    return table(["Method", "Precision", "Untrained", "Trained"], rows)


def method_tuning() -> str:
    scores: dict[str, list[float]] = {}
    for run in record.read("method_tuning")["runs"]:
        scores.setdefault(run["settings"]["method"], []).append(run["knn"])
    rows = [[f"`{k}`", len(x), f"{min(x):.1%}", f"{max(x):.1%}"] for k, x in scores.items()]
    return table(["Method", "Candidates", "Worst", "Best"], rows)


def photo_race() -> str:
    rows = [
        [x["name"], x["settings"]["steps"], *(f"{x[metric]:.1%}" for metric in METRICS)]
        for x in record.read("photo_race")["runs"]
    ]
    return table(["Method", "Steps", "kNN", "Linear"], rows)


def flagship() -> str:
    rows = []
    for x in record.read("flagship")["runs"]:
        changes = {key.split(".")[-1]: value for key, value in x["settings"].items()}
        epochs = changes.pop("epochs")
        # The depth shows in the filters.
        text = ", ".join(f"`{key}={value}`" for key, value in changes.items() if key != "strides")
        figures = epochs, x["precision"], f"{x['knn']:.1%}"
        rows.append([text or "None", *figures])
    return table(["Changes to the default", "Epochs", "Precision", "kNN"], rows)


def few_labels() -> str:
    rows = [
        [f"`{x['entry']}`", *(f"{statistics.mean(x[key]):.1%}" for key in (*TAPS, "scratch"))]
        for x in record.read("few_labels")["runs"]
    ]
    return table(["Entry", "Probe on the backbone", "On the projection", "From scratch"], rows)


def comparisons() -> str:
    results, rows = record.read("comparisons"), []
    for x in sorted(results["pairs"], key=lambda x: np.ptp(x["true_accuracies"])):
        shares = (f"{x[key]:.0%}" for key in ("found", "reversed", "covered"))
        gap, width = 100 * np.ptp(x["true_accuracies"]), 100 * x["half_width"]
        rows.append([x["data"], x["better"], x["worse"], f"{gap:.1f}", f"±{width:.1f}", *shares])
    header = ["Data", "Better model", "Worse model", "True gap", "Interval"]
    header += ["Better one named", "Worse one named", "Interval holds the true gap"]
    return (
        f"{table(header, rows)}\n\nGaps are in points, and shares are of {results['draws']} draws."
    )


BLOCKS = (
    comparisons,
    quickstart,
    methods,
    method_tuning,
    photo_race,
    flagship,
    few_labels,
)
