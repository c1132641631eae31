"""The page of `runs.explore`."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_ssl._maths import arrays
from keras_ssl.curation.internal import clusters, nearest_others
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.report import _browsing
from keras_ssl.report._browsing import About, Photo
from keras_ssl.report._concept_pages import Gallery

MOST_SAMPLED = 5000
MOST_IN_GALLERY, MOST_IN_GROUP = 60, 8
_NEIGHBOURS, _CLUSTERS, _AXES = 8, 10, 64
_SCRIPTS = (
    *("command", "concepts", "adviser", "labels", "selection"),
    *("keypad", "viewer", "map", "galleries"),
)
_FEWEST_FOR_TSNE, _PERPLEXITY = 10, 30
_TOP_IMAGES, _STRONGEST, _SHARED = 8, 5, 3


class Copies(NamedTuple):
    """The best comes first. `sizes` are of their files in bytes, or 0."""

    rows: list[int]
    sizes: list[int]
    crosses_splits: bool


@dataclasses.dataclass
class Findings:
    """Of the whole set. Images go by their row numbers, and each list begins with its best."""

    duplicates: list[Copies]
    outliers: list[tuple[int, float]]
    to_label: list[int]
    # With the suggested label and the score. `None` if no image has a label.
    doubts: list[tuple[int, str | None, float]] | None

    @property
    def likely_wrong(self) -> list[tuple[int, str | None, float]]:
        return [doubt for doubt in self.doubts or () if doubt[2] > 0.5]

    def in_galleries(self) -> "Findings":
        groups = self.duplicates[:MOST_IN_GALLERY]
        return dataclasses.replace(
            self,
            duplicates=[Copies(_ends(x.rows), _ends(x.sizes), x.crosses_splits) for x in groups],
            outliers=self.outliers[:MOST_IN_GALLERY],
            doubts=self.likely_wrong[:MOST_IN_GALLERY],
        )

    @property
    def spare_copies(self) -> list[int]:
        return [row for group in self.duplicates for row in group.rows[1:]]


class Code(NamedTuple):
    """A sparse tap's values for the images on the page. Concepts have a gallery of their own."""

    tap: str
    values: np.ndarray
    gallery: Gallery | None = None


@dataclasses.dataclass
class Shown:
    """The images on the page.

    Attributes:
        listed: `rows`, and then the spare copies that are not among them.
        labelling: What the page needs to save labels and selections, for each of `listed`.
    """

    tap: str
    rows: np.ndarray
    listed: np.ndarray
    features: np.ndarray
    photos: Sequence[Photo]
    code: Code | None
    labelling: Mapping[str, Any]


def rows_to_show(count: int, found: Findings) -> np.ndarray:
    """A random sample, and the images of the galleries."""
    shown = found.in_galleries()
    rows = [row for group in shown.duplicates for row in group.rows]
    rows += [each[0] for each in (*shown.outliers, *(shown.doubts or ()))]
    return np.union1d(sample_rows(np.arange(count), MOST_SAMPLED), rows).astype(int)


def _ends(values: list[int]) -> list[int]:
    """Test images come last, so the last one is kept."""
    return [*values[:-1][: MOST_IN_GROUP - 1], values[-1]]


def explorer_page(about: About, shown: Shown, found: Findings, marks: Sequence[str]) -> str:
    """`marks` are kept near the start of the file."""
    similarities, neighbours = nearest_others(shown.features, _NEIGHBOURS)
    places = {row: place for place, row in enumerate(shown.listed.tolist())}
    # A label for a test image would teach nothing, nor would one for a copy.
    is_open = ~np.array(shown.labelling["is_test"][: len(shown.rows)], bool)
    is_open = (is_open | (not is_open.any())) & ~np.isin(shown.rows, found.spare_copies)
    data = {
        **shown.labelling,
        **for_adviser(shown.features, np.flatnonzero(is_open)),
        **(_of_code(shown.code, neighbours) if shown.code else {"concepts": []}),
        "places": _places(shown.features).round(4).tolist(),
        "clusters": clusters(shown.features, _CLUSTERS).tolist(),
        "neighbours": neighbours.tolist(),
        "similarities": similarities.astype("float64").round(2).tolist(),
        "galleries": _galleries(shown.photos, found, places),
        "spare_copies": [places[row] for row in found.spare_copies],
    }
    own = {"shown": shown, "found": found, "in_galleries": found.in_galleries(), "marks": marks}
    return _browsing.render(
        "explorer", _SCRIPTS, shown.photos, data, about=about, sampled=MOST_SAMPLED, **own
    )


def for_adviser(features: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """A byte for each of the main axes, and `rows` in the order in which they join its pool."""
    x = _main_axes(features, _AXES)
    return {
        "features": _browsing.as_bytes(np.rint(127 * arrays.unit_rows(x)).astype("int8")),
        "width": x.shape[1],
        "order": np.random.default_rng(0).permutation(rows).tolist(),
    }


def _galleries(
    photos: Sequence[Photo], whole: Findings, places: Mapping[int, int]
) -> dict[str, Any]:
    def copy(row: int, size: int, is_best: bool) -> tuple[int, str]:
        pixels = "{1} × {0}".format(*photos[places[row]].size)
        return places[row], "Best: " * is_best + pixels + f", {size / 1000:,.0f} kB" * (size > 0)

    found = whole.in_galleries()
    return {
        "duplicates": [
            {
                "copies": [copy(x, y, x == rows[0]) for x, y in zip(rows, sizes, strict=True)],
                "size": len(group.rows),
                "crosses": crosses,
            }
            for (rows, sizes, crosses), group in zip(
                found.duplicates, whole.duplicates, strict=False
            )
        ],
        "outliers": [(places[row], f"Score {score:.2f}") for row, score in found.outliers],
        "doubts": [(places[row], f"Looks like: {x}", x) for row, x, _ in found.doubts or ()],
    }


def _main_axes(features: np.ndarray, most: int) -> np.ndarray:
    # It takes a second to import.
    from sklearn.utils.extmath import randomized_svd

    x = arrays.unit_rows(features.astype("float64"))
    left, lengths, _ = randomized_svd(x - x.mean(axis=0), min(most, *x.shape), random_state=0)
    return left * lengths


def _places(features: np.ndarray) -> np.ndarray:
    """Two coordinates from 0 to 1 for each row, by t-SNE (van der Maaten and Hinton, 2008)."""
    from sklearn.manifold import TSNE

    x = np.pad(_main_axes(features, 50), ((0, 0), (0, 1)))
    # Equal rows would never move apart.
    x += np.random.default_rng(0).normal(0, 1e-3 * x.std() + 1e-9, x.shape)
    if len(x) >= _FEWEST_FOR_TSNE:
        perplexity = min(_PERPLEXITY, (len(x) - 1) // 3)
        x = TSNE(perplexity=perplexity, max_iter=500, angle=0.7, random_state=0).fit_transform(x)
    x = x[:, :2].astype("float64")
    low, high = x.min(axis=0), x.max(axis=0)
    return 0.5 + (x - (low + high) / 2) / np.maximum(high - low, 1e-12)


def _of_code(code: Code, neighbours: np.ndarray) -> dict[str, Any]:
    reasons = {"reasons": _reasons(z := code.values, neighbours)}
    if code.gallery is not None:
        found = code.gallery.data()
        for own, concept in zip(found["concepts"], code.gallery.concepts, strict=True):
            own["rows"] = concept.rows.tolist()
        return found | reasons
    z = arrays.unit_rows(z)
    features = [
        {
            "number": int(column),
            "images": int(np.count_nonzero(values)),
            "examples": [
                (row, round(float(values[row] / values.max()), 2), None)
                for row, _ in _largest(values, _TOP_IMAGES)
            ],
        }
        for column in np.argsort(-z.sum(axis=0), kind="stable")[: z.any(axis=0).sum()]
        for values in [z[:, column]]
    ]
    key = hashlib.sha256(z.tobytes()).hexdigest()[:16]
    return {"kind": "Feature", "head": key, "concepts": features, **reasons}


def _reasons(z: np.ndarray, neighbours: np.ndarray) -> dict[str, Any]:
    """Why images are alike. A cosine has a term for each feature, so each has an exact share."""
    z = arrays.unit_rows(z)
    return {
        "strongest": [_largest(row * row, _STRONGEST) for row in z],
        "shared": [
            [_largest(row * z[other], _SHARED) for other in others]
            for row, others in zip(z, neighbours, strict=True)
        ],
    }


def _largest(terms: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The places of the largest that are above 0, each with its percentage of the sum."""
    places, total = np.flatnonzero(terms), terms.sum()
    places = places[np.argsort(-terms[places], kind="stable")[:count]]
    return [(int(place), round(100 * float(terms[place] / total))) for place in places]
