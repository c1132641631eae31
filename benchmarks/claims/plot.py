"""Draws the claims that have been run: each seed as a dot, and their mean as a bar.

Usage: python -m benchmarks.claims.plot
"""

import statistics

import matplotlib.pyplot as plt

from benchmarks.claims.cells import CLAIMS
from benchmarks.claims.figures import Column, gap, values
from benchmarks.shared import record

LINEAR = Column("Linear accuracy (%)", "class_backbone")
PANELS = {
    "non_negative": [
        Column("Class consistency (%)", "class_consistency"),
        Column("Sparsity (%)", "sparsity"),
        LINEAR,
    ],
    "ldreg": [Column("LID", "lid", 1), Column("Effective rank", "effective_rank", 1), LINEAR],
    "bottleneck": [Column("I(h; z)", "information", 1), Column("kNN (%)", "knn"), LINEAR],
    "head": [
        Column("Digits, backbone (%)", "digit_backbone"),
        Column("Digits, projection (%)", "digit_projection"),
        Column("The backbone's lead", gap("digit_backbone", "digit_projection")),
    ],
}


def draw(claim: str, columns: list[Column]) -> None:
    cells = CLAIMS[claim]
    names = [name for name in cells if claim != "head" or cells[name].kind == "digits"]
    if not all(values(name, columns[0].key) for name in names):
        return
    size = (9, 0.9 + 0.32 * len(names))
    figure, panels = plt.subplots(1, len(columns), figsize=size, sharey=True, layout="constrained")
    for axes, column in zip(panels, columns, strict=True):
        for place, name in enumerate(names):
            found = [column.scale * value for value in values(name, column.key)]
            axes.plot([statistics.mean(found)], [place], "|", color="#1b2230", ms=16)
            axes.plot(found, [place] * len(found), "o", color="#0072b2", alpha=0.55, ms=5)
        axes.set_title(column.heading, fontsize=10)
        axes.grid(axis="y", color="#e6e8ec")
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    figure.savefig(record.RESULTS / f"claims_{claim}.png", dpi=110)


if __name__ == "__main__":
    for claim, columns in PANELS.items():
        draw(claim, columns)
