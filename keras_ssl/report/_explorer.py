"""The page of `runs.explore`."""

import base64
import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from keras_ssl._maths import arrays
from keras_ssl.curation.internal import clusters, nearest_others
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.report import _pictures, _templates

# It keeps a page of photos far under 50 MB. Thumbnails of pure noise can pass that.
MOST_SAMPLED = 5000
MOST_IN_GALLERY, MOST_IN_GROUP = 60, 8
_NEIGHBOURS, _CLUSTERS = 8, 10
# In the order in which they need each other.
_SCRIPTS = ("parts.js", "selection.js", "viewer.js", "map.js", "galleries.js")
_FEWEST_FOR_TSNE, _PERPLEXITY = 10, 30
_TOP_IMAGES, _STRONGEST, _SHARED = 6, 5, 3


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


def explorer_page(shown: Shown, found: Findings, marks: Sequence[str]) -> str:
    """`marks` are kept near the start of the file."""
    environment = _templates.environment()
    script = "\n".join(environment.get_template(f"explorer/{x}").render() for x in _SCRIPTS)
    return environment.get_template("explorer/page.html").render(
        shown=shown,
        found=found,
        in_galleries=found.in_galleries(),
        sampled=MOST_SAMPLED,
        marks=marks,
        data={**_of_images(shown), "galleries": _galleries(shown, found)},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _of_images(shown: Shown) -> dict[str, Any]:
    similarities, neighbours = nearest_others(shown.features, _NEIGHBOURS)
    return {
        "pictures": [_pictures.thumbnail(x, "WEBP", 55, method=2) for x in shown.pictures],
        **{name: list(getattr(shown, name)) for name in ("paths", "labels", "is_test", "lines")},
        "places": _places(shown.features).round(4).tolist(),
        "clusters": clusters(shown.features, _CLUSTERS).tolist(),
        "neighbours": neighbours.tolist(),
        "similarities": similarities.astype("float64").round(2).tolist(),
        "sparse": shown.sparse and _reasons(shown.sparse[1], neighbours),
    }


def _galleries(shown: Shown, whole: Findings) -> dict[str, Any]:
    def card(row: int, note: str = "") -> tuple[int, str]:
        return int(np.searchsorted(shown.rows, row)), note

    found = whole.in_galleries()
    return {
        "duplicates": [
            {"cards": list(map(card, rows)), "size": len(all_rows), "crosses": crosses}
            for (rows, crosses), (all_rows, _) in zip(
                found.duplicates, whole.duplicates, strict=False
            )
        ],
        "outliers": [card(row, f"Score {score:.2f}") for row, score in found.outliers],
        "doubts": [card(row, f"Looks like: {label}") for row, label, _ in found.doubts or ()],
        "to_label": list(map(card, found.to_label)),
    }


def _places(features: np.ndarray) -> np.ndarray:
    """Two coordinates from 0 to 1 for each row, by t-SNE (van der Maaten and Hinton, 2008)."""
    # It takes a second to import.
    from sklearn.manifold import TSNE
    from sklearn.utils.extmath import randomized_svd

    x = arrays.unit_rows(features.astype("float64"))
    left, lengths, _ = randomized_svd(x - x.mean(axis=0), min(50, *x.shape), random_state=0)
    x = np.pad(left * lengths, ((0, 0), (0, 1)))
    # Equal rows would never move apart.
    x += np.random.default_rng(0).normal(0, 1e-3 * x.std() + 1e-9, x.shape)
    if len(x) >= _FEWEST_FOR_TSNE:
        perplexity = min(_PERPLEXITY, (len(x) - 1) // 3)
        x = TSNE(perplexity=perplexity, max_iter=500, angle=0.7, random_state=0).fit_transform(x)
    x = x[:, :2].astype("float64")
    low, high = x.min(axis=0), x.max(axis=0)
    return 0.5 + (x - (low + high) / 2) / np.maximum(high - low, 1e-12)


def _reasons(z: np.ndarray, neighbours: np.ndarray) -> dict[str, Any]:
    """Why images are alike. A cosine has a term for each feature, so each has an exact share."""
    z = arrays.unit_rows(z)
    used = np.argsort(-z.sum(axis=0), kind="stable")[: z.any(axis=0).sum()]
    return {
        "width": z.shape[1],
        "features": [
            {
                "number": int(column),
                "active": round(100 * float(np.mean(z[:, column] > 0)), 1),
                "top": [row for row, _ in _largest(z[:, column], _TOP_IMAGES)],
            }
            for column in used
        ],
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
