"""A set's images as people should see them: whole, in their own shape, and in some detail."""

import math
from pathlib import Path

import numpy as np

from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Dataset
from keras_ssl.report.internal import MOST_PHOTO_BYTES, About, Photo, shareable, webp
from keras_ssl.runs import _inputs
from keras_ssl.zoo.internal import TrainedModel

_LARGEST_SIDE, _FEWEST_BYTES = 448, 500
# What a usual photo takes of a page, for each pixel of the square around it.
_BYTES_PER_PIXEL = 0.14


def of(dataset: Dataset, spent: int = 0) -> list[Photo]:
    """They share the bytes of a page that are not `spent`, so more of them are each smaller."""
    if not len(dataset):
        return []
    budget = max((MOST_PHOTO_BYTES - spent) // len(dataset), _FEWEST_BYTES)
    how = dataset.preprocessing
    sizes = np.array(dataset.facts[["height", "width"]].tolist())
    side = min(_LARGEST_SIDE, math.isqrt(int(budget / _BYTES_PER_PIXEL)), int(sizes.max()))
    channels = 3 if how.channels == 1 and dataset.source.has_files else how.channels
    whole = how.replace(size=(side, side), channels=channels, framing="whole", crop_fraction=1.0)
    images = dataset.read_again(whole).images
    spread = how.replace(pixel_range=how.pixel_range or _inputs.usual_range(images)).spread
    return [
        Photo(dataset.ids[row], size, webp(spread(images[row]), size, budget))
        for row, size in enumerate(sizes.tolist())
    ]


def about(config: DataConfig, model: TrainedModel, dataset: Dataset) -> About:
    title = Path(config.data or "The bundled sample").name
    return About(title, shareable(model.name), len(dataset), len(dataset.skipped))
