"""The tables of accuracies, and of the zoo."""

import numpy as np

from benchmarks.shared import record
from benchmarks.tables.layout import table

TAPS = ("backbone", "projection")
METRICS = ("knn_top1", "linear_top1")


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


BLOCKS = (comparisons,)
