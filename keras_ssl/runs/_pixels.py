"""What a run infers about its pixels: their range, and how much of each picture it keeps."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._base import checks
from keras_ssl._recipes import arguments
from keras_ssl._recipes.top_level import Options
from keras_ssl.data.internal import (
    WHOLE_RANGE,
    Assumption,
    Dataset,
    Images,
    Pictures,
    Preprocessing,
)
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.layers import Augmenter
from keras_ssl.zoo.internal import range_of

# Larger pictures would fill the disk, and could not be read as fast as a GPU takes them.
_LARGEST_PICTURE = 512**2
_NARROWEST_RANGE = 64


def usual_range(images: Images) -> list[float]:
    """A 12-bit sensor fills a sixteenth of a 16-bit file, which is too dark to learn from."""
    if images.dtype == np.uint8 or not len(images):
        return WHOLE_RANGE
    low, high = np.percentile(images[sample_rows(np.arange(len(images)), 256)], [0.1, 99.9])
    is_flat = high - low <= 1e-4 * max(abs(low), abs(high))
    if is_flat or not (high - low < 127 or low < -1 or high > 256):
        return WHOLE_RANGE
    digits = max(3, 2 - math.floor(math.log10(high - low)))
    return [round(float(low), digits), round(float(high), digits)]


def check_range(encoder: keras.Model, images: Images) -> None:
    """Warns if a trained model would see these images as nearly flat, or as nearly all white."""
    if own := range_of(encoder):
        check_given_range(own, images)
        return
    found = usual_range(images)
    if found[1] - found[0] < _NARROWEST_RANGE:
        warnings.warn(
            "These images fill only {0:g} to {1:g} of the 0-255 scale, so the model sees little in "
            "them. Spread them out with --pixel-range {0:g} {1:g}.".format(*found),
            stacklevel=2,
        )


def check_given_range(ends: Sequence[float], images: Images) -> None:
    if images.dtype == np.uint8 and ends[1] - ends[0] < _NARROWEST_RANGE:
        warnings.warn(
            "The pixel range is {:.3g} to {:.3g}, as for deep images, and these have 8 bits. Most "
            "of their pixels lie outside it.".format(*ends),
            stacklevel=2,
        )


def settled_range(given: Any, images: Images, saved: keras.Model | None) -> list[float]:
    """The range of a run, which may start from a `saved` model."""
    if given != "auto":
        check_given_range(given, images)
        return given
    if saved:
        # It has its own range inside, if it needs one.
        check_range(saved, images)
        return WHOLE_RANGE
    return usual_range(images)


def settled_picture_size(
    options: Options, dataset: Dataset, rendering: Preprocessing, tables: dict[str, Any]
) -> tuple[int, int] | None:
    if not options.whole_picture:
        return None
    # A wrong table is refused by its layer, with a clear message.
    augmenters = [arguments.create("augmenter", table) for table in tables.get("augmenter", ())]
    sample = dataset.source.sample(rendering)
    size = options.picture_size or picture_size(rendering, sample, augmenters)
    height, width = checks.size("picture_size", size)
    return max(height, rendering.shape[0]), max(width, rendering.shape[1])


def picture_size(
    rendering: Preprocessing, sample: np.ndarray, augmenters: Sequence[Augmenter]
) -> list[int]:
    """The size at which the smallest crop has as many pixels as a view, if the files have them.

    All pictures fill one size, which suits nine in ten of them. Crops undo that stretch.
    """
    frame = np.array(rendering.shape[:2])
    needed = max((np.prod(x.size or frame) / x.crop_area[0] for x in augmenters), default=1)
    area = min(needed, max(_LARGEST_PICTURE, frame.prod()))
    shapes = np.broadcast_to(frame, (len(sample), 2)) if rendering.framing == "whole" else sample
    sides = shapes[:, :2] * np.sqrt(area / (shapes[:, :1] * shapes[:, 1:2]))
    wanted = np.percentile(np.minimum(sides, sample[:, :2]), 90, axis=0)
    return np.maximum(np.ceil(wanted), frame).astype(int).tolist()


def of_range(recipe: dict[str, Any]) -> list[Assumption]:
    low, high = recipe["pixel_range"]
    if [low, high] == WHOLE_RANGE:
        return []
    finding = f"On the 0-255 scale, the encoder spreads {low:g} to {high:g} over its whole range."
    return [Assumption("Range", finding, "--pixel-range LOW HIGH")]


def of_crops(recipe: dict[str, Any], pictures: Pictures | None) -> list[Assumption]:
    if not recipe["whole_picture"]:
        finding = "Training crops come from that frame alone."
        return [Assumption("Crops", finding, "--set whole_picture=true")]
    kept = "" if pictures is None else ", kept at {}x{}".format(*pictures.images.shape[1:3])
    finding = f"Training crops come from the whole picture{kept}."
    return [Assumption("Crops", finding, "--set picture_size=[HEIGHT,WIDTH]")]
