"""Fills the template."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from keras_ssl.curation.internal import clusters, nearest_others
from keras_ssl.report import _pictures, _templates
from keras_ssl.report._explorer import _contents, _map, _reasons
from keras_ssl.report._explorer._contents import Findings, Shown

_NEIGHBOURS, _CLUSTERS = 8, 10
# In the order in which they need each other.
_SCRIPTS = ("parts.js", "selection.js", "viewer.js", "map.js", "galleries.js")


def explorer_page(shown: Shown, found: Findings, marks: Sequence[str]) -> str:
    """`marks` are kept near the start of the file."""
    environment = _templates.environment()
    script = "\n".join(environment.get_template(f"explorer/{x}").render() for x in _SCRIPTS)
    return environment.get_template("explorer/page.html").render(
        shown=shown,
        found=found,
        in_galleries=found.in_galleries(),
        sampled=_contents.MOST_SAMPLED,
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
        "places": _map.places(shown.features).round(4).tolist(),
        "clusters": clusters(shown.features, _CLUSTERS).tolist(),
        "neighbours": neighbours.tolist(),
        "similarities": similarities.astype("float64").round(2).tolist(),
        "sparse": shown.sparse and _reasons.of(shown.sparse[1], neighbours),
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
