"""Draws the accuracy of the claims' runs: each seed as a dot, and their mean as a bar.

Usage: python -m benchmarks.claims.plot
"""

import statistics

import matplotlib.pyplot as plt

from benchmarks.claims.cells import CIFAR
from benchmarks.claims.figures import Column, values
from benchmarks.shared import record

PANELS = [Column("kNN accuracy (%)", "knn"), Column("Linear accuracy (%)", "class_backbone")]


def main() -> None:
    names = list(CIFAR)
    size = (8, 0.9 + 0.32 * len(names))
    figure, panels = plt.subplots(1, len(PANELS), figsize=size, sharey=True, layout="constrained")
    for axes, column in zip(panels, PANELS, strict=True):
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
    figure.savefig(record.RESULTS / "claims.png", dpi=110)


if __name__ == "__main__":
    main()
