"""What the page is given, and which images it has room for."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from keras_ssl.evaluation.internal import sample_rows

# It keeps a page of photos far under 50 MB. Thumbnails of pure noise can pass that.
MOST_SAMPLED = 5000
MOST_IN_GALLERY, MOST_IN_GROUP = 60, 8


@dataclasses.dataclass
class Findings:
    """Of the whole set. Images go by their row numbers, and each list begins with its best."""

    # The rows of each group, and whether it is in both splits.
    duplicates: list[tuple[list[int], bool]]
    outliers: list[tuple[int, float]]
    to_label: list[int]
    are_all_labelled: bool
    # With the suggested label and the score. `None` if no image has a label.
    doubts: list[tuple[int, str | None, float]] | None

    @property
    def likely_wrong(self) -> list[tuple[int, str | None, float]]:
        return [doubt for doubt in self.doubts or () if doubt[2] > 0.5]

    def in_galleries(self) -> "Findings":
        groups = self.duplicates[:MOST_IN_GALLERY]
        return dataclasses.replace(
            self,
            duplicates=[(_ends(rows), crosses) for rows, crosses in groups],
            outliers=self.outliers[:MOST_IN_GALLERY],
            to_label=self.to_label[:MOST_IN_GALLERY],
            doubts=self.likely_wrong[:MOST_IN_GALLERY],
        )


@dataclasses.dataclass
class Shown:
    """The images on the page. From `rows` on, each field has an entry for each."""

    title: str
    model: str
    tap: str
    total: int
    unreadable: int
    # A sparse tap's name and values.
    sparse: tuple[str, np.ndarray] | None
    rows: np.ndarray
    features: np.ndarray
    pictures: Iterable[np.ndarray]
    paths: Sequence[str]
    labels: Sequence[str | None]
    is_test: Sequence[bool]
    # Of a saved selection, under the header "path,label".
    lines: Sequence[str]


def rows_to_show(count: int, found: Findings) -> np.ndarray:
    """A random sample, and the images of the galleries."""
    shown = found.in_galleries()
    rows = [row for group, _ in shown.duplicates for row in group] + shown.to_label
    rows += [each[0] for each in (*shown.outliers, *(shown.doubts or ()))]
    return np.union1d(sample_rows(np.arange(count), MOST_SAMPLED), rows).astype(int)


def _ends(rows: list[int]) -> list[int]:
    """Test images come last, so the last one is kept."""
    return [*rows[:-1][: MOST_IN_GROUP - 1], rows[-1]]
