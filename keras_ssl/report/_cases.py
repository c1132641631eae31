"""The worst cases of a task other than classification, as pictures."""

from typing import Any

import numpy as np
from PIL import Image

from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import Case, Measured
from keras_ssl.report import _pictures
from keras_ssl.report._templates import shareable

_SIDE = 240
_MOST_PARTS = 100


def details(outcome: Measured, dataset: Dataset) -> dict[str, Any]:
    """`parts` has a row for each class or label, and `mistakes` the pictures."""
    parts = [
        {
            key: None if x != x else x.item() if isinstance(x, np.generic) else x
            for key, x in row.items()
        }
        for row in outcome.parts[:_MOST_PARTS]
    ]
    cases = [_shown(x, dataset, outcome.folds.tested[x.place]) for x in outcome.worst]
    return {"parts": parts, "mistakes": cases}


def _shown(case: Case, dataset: Dataset, row: int) -> dict[str, Any]:
    photo = _pictures.picture(dataset.preprocessing.spread(dataset.images[row])).convert("RGBA")
    own = dataset.facts[row][["width", "height"]].tolist()
    width, height = own if dataset.preprocessing.framing == "whole" else photo.size
    width, height = (max(1, round(x * _SIDE / max(width, height))) for x in (width, height))
    photo = photo.resize((width, height))
    layers = {name: Image.fromarray(x).resize(photo.size) for name, x in case.overlays.items()}
    pictures = {"Image": photo, **{k: Image.alpha_composite(photo, x) for k, x in layers.items()}}
    return {
        "path": shareable(dataset.ids[row]) if dataset.source.has_files else None,
        "lines": list(case.lines),
        "jpeg": {name: _pictures.encoded(x.convert("RGB")) for name, x in pictures.items()},
    }
