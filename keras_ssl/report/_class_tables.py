"""Lays out the details of classes for a page, which has room for only so many."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from keras_ssl.report._drawing import COLOURS, GREY, Chart, Line

Details = Mapping[str, Any]

_MOST_CLASSES = 20


@dataclasses.dataclass
class Matrix:
    columns: list[str]
    # Each class, and the share of its images that were named as each column.
    rows: list[tuple[str, list[float]]]


def shown_classes(details: Details) -> list[str]:
    """In their own order. Of many, those with the lowest recall."""
    worst = sorted(details["classes"], key=lambda each: each["recall"])[:_MOST_CLASSES]
    return [each["label"] for each in details["classes"] if each in worst]


def matrix(details: Details) -> Matrix:
    """A last column takes the guesses of classes that have no row."""
    labels = shown_classes(details)
    counts = {label: [0.0] * (len(labels) + 1) for label in labels}
    for cell in details["confusion"]:
        if cell["label"] in counts:
            column = labels.index(cell["guess"]) if cell["guess"] in counts else -1
            counts[cell["label"]][column] += cell["images"]
    columns = labels + ["any other"] * any(row[-1] for row in counts.values())
    rows = [(x, [n / sum(row) for n in row[: len(columns)]]) for x, row in counts.items()]
    return Matrix(columns, rows)


def curve(models: Mapping[str, Details], dashed: Sequence[str] = ()) -> list[Chart]:
    """No chart if there is only one point to draw."""
    if not (models := {name: details for name, details in models.items() if details["curve"]}):
        return []
    colours, lines = itertools.cycle(COLOURS), []
    sizes = [f"{point['labels_per_class']:,g}" for point in next(iter(models.values()))["curve"]]
    for name, details in models.items():
        values = [100 * point["value"] for point in details["curve"]]
        colour = GREY if name in dashed else next(colours)
        lines.append(Line(name, range(len(values)), values, colour, name in dashed))
    note = "Where a line still rises at the right, more labels will help."
    chart = Chart("Accuracy by labels per class (%)", note, lines, "labels per class", sizes)
    return [chart] if len(sizes) > 1 else []
