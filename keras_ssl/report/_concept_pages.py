"""The pages of `runs.concepts` and `runs.explain`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_ssl._concepts.explaining import SHOWN_STRENGTH, Explanation
from keras_ssl._concepts.survey import Concept
from keras_ssl.report import _browsing
from keras_ssl.report._browsing import About, Photo

_MOST_PARTS = 6


class Gallery(NamedTuple):
    """`key` tells one head's concepts from another's. `rows` are those of the page's photos."""

    key: str
    removed: Sequence[int]
    concepts: Sequence[Concept]
    rows: np.ndarray
    class_name: Callable[[int], str]

    def data(self) -> dict[str, Any]:
        def one(concept: Concept) -> dict[str, Any]:
            examples = [
                (int(np.searchsorted(self.rows, row)), round(strength, 2), _lit(grid))
                for row, strength, grid in concept.examples
            ]
            found = {"number": concept.number, "images": len(concept.rows), "examples": examples}
            if concept.label is None:
                return found
            label = self.class_name(concept.label)
            return found | {"label": label, "weight": concept.weight, "shares": concept.shares}

        grid = next((x.shape for each in self.concepts for _, _, x in each.examples), None)
        concepts = list(map(one, self.concepts))
        return {"kind": "Concept", "head": self.key, "grid": grid, "concepts": concepts}


def concepts_page(
    about: About, photos: Sequence[Photo], gallery: Gallery, command: list[Any]
) -> str:
    has_labels = gallery.concepts[0].label is not None
    data = {**gallery.data(), "command": command, "removed": gallery.removed}
    scripts = "command", "concepts", "removal"
    return _browsing.render("concepts", scripts, photos, data, about=about, has_labels=has_labels)


def explanations_page(
    model: str,
    key: str,
    photos: Sequence[Photo],
    rows: Sequence[Mapping[str, Any]],
    explanations: Sequence[Explanation],
) -> str:
    data = {"kind": "Concept", "head": key, "grid": explanations[0].residuals.shape}
    found = {**data, "explanations": list(map(_explanation, rows, explanations))}
    return _browsing.render(
        "explanations", ("concepts", "explanations"), photos, found, model=model
    )


def _explanation(row: Mapping[str, Any], found: Explanation) -> dict[str, Any]:
    largest = np.argsort(-np.abs(found.pushes))[: min(_MOST_PARTS, np.count_nonzero(found.pushes))]
    parts = [
        {"number": int(x), "push": found.pushes[x], "grid": _lit(found.codes[..., x])}
        for x in sorted(largest, key=lambda x: -found.pushes[x])
    ]
    residuals = np.maximum(found.residuals * np.sign(found.unexplained), 0)
    parts += [
        {"title": "All other concepts", "push": np.delete(found.pushes, largest).sum()},
        {"title": "What no concept explains", "push": found.unexplained, "grid": _lit(residuals)},
        {"title": "Any image starts with", "push": found.base},
    ]
    sureness = (
        "but unlike what it has learned" if row["unknown"] else f"{row['confidence']:.0%} sure"
    )
    return {"verdict": f"{row['label']}, {sureness}", "logit": found.logit, "parts": parts}


def _lit(grid: np.ndarray) -> str:
    """A byte for each patch, which is half lit where it begins to count as the concept's."""
    shares = grid / max(grid.max(), 1e-9)
    return _browsing.as_bytes(
        (255 * np.clip(0.5 + 2.5 * (shares - SHOWN_STRENGTH), 0, 1)).astype("uint8")
    )
