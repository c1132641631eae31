"""How much of each picture a run keeps to crop from."""

import numpy as np

from keras_ssl._base import checks
from keras_ssl._base.settings import Recipe
from keras_ssl._recipes import arguments
from keras_ssl.data.internal import Assumption, Dataset, Images, Preprocessing, Topic, of_pixels

# Larger pictures would fill the disk, and could not be read as fast as a GPU takes them.
_LARGEST_PICTURE = 512**2


def picture_size(recipe: Recipe, dataset: Dataset, how: Preprocessing) -> tuple[int, int] | None:
    """The size at which the smallest crop has as many pixels as a view, if the files have them.

    All pictures fill one size, which suits nine in ten of them. Crops undo that stretch.
    """
    if not recipe.whole_picture:
        return None
    frame, wanted = np.array(how.shape[:2]), recipe.picture_size
    # A wrong table is refused by its layer, with a clear message.
    augmenters = [arguments.create("augmenter", table) for table in recipe.augmenter or ()]
    if wanted is None:
        needed = max((np.prod(x.size or frame) / x.crop_area[0] for x in augmenters), default=1)
        area = min(needed, max(_LARGEST_PICTURE, frame.prod()))
        sizes = np.array(dataset.sample(how)[["height", "width"]].tolist())
        shapes = frame[None] if how.framing == "whole" else sizes
        sides = shapes * np.sqrt(area / shapes.prod(axis=1, keepdims=True))
        wanted = np.ceil(np.percentile(np.minimum(sides, sizes), 90, axis=0)).astype(int).tolist()
    height, width = np.maximum(checks.size("picture_size", wanted), frame).tolist()
    return height, width


def to_crop(dataset: Dataset) -> dict[str, Images]:
    """The columns of a batch that views are made of."""
    if dataset.pictures is None:
        return {"image": dataset.images}
    aspects = dataset.facts["width"] / dataset.facts["height"]
    # A picture that is stretched for scoring is stretched alike for training.
    if dataset.preprocessing.framing == "whole":
        height, width, _ = dataset.preprocessing.shape
        aspects = np.full(len(dataset), width / height)
    return {"image": dataset.pictures, "aspect": aspects.astype("float32")}


def assumptions(recipe: Recipe, dataset: Dataset, even_if_plain: bool = False) -> list[Assumption]:
    found, pictures = of_pixels(dataset, even_if_plain), dataset.pictures
    if pictures is None and not any(each.topic == Topic.FRAMING for each in found):
        return found
    if not recipe.whole_picture:
        finding = "Training crops come from that frame alone."
        return [*found, Assumption(Topic.CROPS, finding, "--set whole_picture=true")]
    kept = "" if pictures is None else ", kept at {}x{}".format(*pictures.shape[1:3])
    finding = f"Training crops come from the whole picture{kept}."
    return [*found, Assumption(Topic.CROPS, finding, "--set picture_size=[HEIGHT,WIDTH]")]
