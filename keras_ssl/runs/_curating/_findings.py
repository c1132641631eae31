"""What curation finds in a set, and the tables that list it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_ssl import curation
from keras_ssl._base import notes, writing
from keras_ssl._maths import arrays
from keras_ssl.curation.internal import NEIGHBOURS, Neighbours, grouped, nearest_others, oddness
from keras_ssl.data.internal import EXPLORED, Dataset
from keras_ssl.evaluation.internal import related
from keras_ssl.report.internal import Copies, Findings
from keras_ssl.runs import _tables

PAGE, *TABLES = EXPLORED


def find(dataset: Dataset, features: np.ndarray, threshold: float | None, count: int) -> Findings:
    neighbours = nearest_others(features, NEIGHBOURS)
    # Wide images may differ only beyond their centres.
    whole = dataset.preprocessing.replace(framing="whole", crop_fraction=1.0)
    images = (dataset if whole == dataset.preprocessing else dataset.read_again(whole)).images
    groups, crosses = grouped(neighbours, images, threshold, dataset.is_test)
    copies = np.flatnonzero(groups >= 0)
    copies = copies[np.argsort(groups[copies], kind="stable")]
    sets = np.split(copies, np.flatnonzero(np.diff(groups[copies])) + 1) if len(copies) else []
    places = np.unique(dataset.places[copies])
    sizes = dict(zip(places.tolist(), dataset.source.file_sizes(places).tolist(), strict=True))
    odd = oddness(Neighbours(*(x[:, :10] for x in neighbours)))
    # A label for a test image would teach nothing.
    train = np.flatnonzero(~dataset.is_test) if not dataset.is_test.all() else np.arange(len(odd))
    is_labelled = dataset.labels[train] >= 0
    chosen = curation.select(features[train], count, None if is_labelled.all() else is_labelled)
    return Findings(
        duplicates=[_ranked(dataset, rows, sizes, bool(crosses[rows[0]])) for rows in sets],
        outliers=[(row, float(odd[row])) for row in np.argsort(-odd, kind="stable").tolist()],
        to_label=train[chosen].tolist(),
        doubts=_doubts(dataset, features, groups),
    )


def _ranked(dataset: Dataset, rows: np.ndarray, sizes: Mapping[int, int], crosses: bool) -> Copies:
    """Shrinking and cropping lose pixels, and stronger compression loses bytes."""

    def quality(row: int) -> tuple[int, int]:
        return math.prod(dataset.facts[["height", "width"]][row].tolist()), sizes[
            dataset.places[row]
        ]

    best = max(own := rows.tolist(), key=quality)
    order = sorted(own, key=lambda row: row != best)
    return Copies(order, [quality(row)[1] for row in order], crosses)


def _doubts(
    dataset: Dataset, features: np.ndarray, copies: np.ndarray
) -> list[tuple[int, str | None, float]] | None:
    labels = dataset.labels
    if labels.max() < 0:
        return None
    scores, suggested = np.full(len(labels), np.nan), labels
    if len(np.unique(labels[labels >= 0])) > 1:
        groups = _merged(copies, related(dataset))
        scores, suggested = curation.doubtful_labels(features, labels, groups)
    if unjudged := int(np.isnan(scores[labels >= 0]).sum()):
        notes.warn(
            f"{unjudged:,} labels cannot be checked. That needs two classes or more, and several "
            "different images of a label's own class."
        )
    rows = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()].tolist()
    names = [dataset.class_name(number) if number >= 0 else None for number in suggested]
    return [(row, names[row], float(scores[row])) for row in rows]


def _merged(copies: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A copy with the same wrong label would vouch for it, so copies go with their groups."""
    groups = np.arange(len(copies)) if groups is None else groups
    count, rows = len(groups), np.flatnonzero(copies >= 0)
    return arrays.components(np.c_[groups[rows], count + copies[rows]], 2 * count)[groups]


def tables(dataset: Dataset, found: Findings) -> dict[str, bytes]:
    """The content of each file."""

    def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
        text = ",".join(header) + "\r\n" + "".join(map(_tables.line, rows))
        return text.encode(errors="surrogateescape")

    def splits(row: int, crosses: bool) -> list[str]:
        return [("train", "test")[int(dataset.is_test[row])], str(crosses).lower()] * has_splits

    has_splits = bool(dataset.is_test.any())
    copies = (
        [group, path(dataset, row), *splits(row, crosses), int(row == rows[0])]
        for group, (rows, _, crosses) in enumerate(found.duplicates)
        for row in rows
    )
    contents = [
        table(["group", "path", *["split", "crosses_splits"] * has_splits, "keep"], copies),
        table(["path", "score"], ([path(dataset, i), round(x, 6)] for i, x in found.outliers)),
        table(["path"], ([path(dataset, row)] for row in found.to_label)),
    ]
    if found.doubts is not None:
        rows = (
            [*with_label(dataset, row), writing.text_cell(suggested or ""), round(score, 4)]
            for row, suggested, score in found.doubts
        )
        contents.append(table(["path", "label", "suggested", "score"], rows))
    return dict(zip(TABLES, contents, strict=False))


def path(dataset: Dataset, row: int) -> str:
    name = dataset.ids[row]
    return _tables.path_cell(name) if dataset.source.has_files else name


def with_label(dataset: Dataset, row: int) -> list[str]:
    return [path(dataset, row), writing.text_cell(dataset.label(row) or "")]
