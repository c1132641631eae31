"""The interface of all formats of masks, and the limits that they share."""

import abc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ssl.data._images._decoders._decoder import MOST_PIXELS
from keras_ssl.data._masks._legend import MOST_CLASSES, Mark

Size = tuple[int, int]
# No class in any legend. LabelMe calls it so.
VOID = Mark("__ignore__")


class Survey(NamedTuple):
    """What a whole set of masks holds."""

    # In the order of their classes.
    marks: list[Mark]
    # Pillow's, for writing masks like them.
    mode: str
    # What is ignored unless the user says otherwise.
    ignored: Mark | None
    # From a mask's name and size to its (height, width) codes, and to what each code shows.
    read: Callable[[str, Size], tuple[np.ndarray, Callable[[int], Mark]]]


class Format(abc.ABC):
    # The file of each mask, by the name that is matched to an image's.
    paths: dict[str, Path]

    @abc.abstractmethod
    def survey(self, sizes: Mapping[str, Size]) -> Survey:
        """Checks these masks, one at a time. Each comes with its image's height and width."""


def check_size(what: object, size: Size, wanted: Size) -> None:
    if size != wanted:
        remedy = "Export it at the image's size, or resize it by nearest neighbour."
        if size == wanted[::-1]:
            remedy = (
                "It may have been drawn on the photo as stored, without the photo's EXIF rotation. "
                "Turn the mask so that it fits the upright photo."
            )
        raise ValueError(
            f"{what} is {size[1]}x{size[0]} pixels. Expected {wanted[1]}x{wanted[0]}, as its image "
            f"is. {remedy}"
        )
    if size[0] * size[1] > MOST_PIXELS:
        raise ValueError(f"{what} is over the limit of {MOST_PIXELS:,} pixels. Cut it into tiles.")


def check_count(what: object, count: int) -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"{what} brings the masks to {count:,} values, colours or names, over the limit of "
            f"{MOST_CLASSES:,} classes. Expected one for each class, and not photos, blended edges "
            "or a number for each object. Export the masks by class, without smoothing."
        )


def runs(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct codes, and each run's place among them and length. Runs are few to sort."""
    flat = codes.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    distinct, places = np.unique(flat[starts], return_inverse=True)
    return distinct, places, np.diff(starts, append=flat.size)
