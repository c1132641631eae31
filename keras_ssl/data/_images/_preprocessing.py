"""How an image becomes a model's input: its size, its channels, its framing and its scale."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from PIL import Image, ImageOps

from keras_ssl._base import checks
from keras_ssl._base.rules import Rule
from keras_ssl.data._config import RULES

Size = tuple[int, int]

# From a picture, a (width, height) and a filter, to a picture of that size.
FRAMINGS = {"centre": ImageOps.fit, "whole": Image.Image.resize}
_RESAMPLING = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos3": Image.Resampling.LANCZOS,
}
# A square keeps more than this of a photo of 16:9.
_LEAST_SHARE_IN_CENTRE = 0.55


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """A sample of the images settles whatever is `"auto"`, and a missing size or channel count.

    Attributes:
        side: Images of mixed or large sizes become squares of at most this side.
        interpolation: That of a pretrained network. All other images are resized bilinearly.
        framing: A name in `FRAMINGS`.
        white: Of files whose type does not say. With `None`, each goes by its own values.
        rules: As `DataConfig.data_rules`, for the values of the pixels.
    """

    size: Size | None = None
    channels: int | None = None
    side: int = 64
    interpolation: str | None = None
    framing: str = "centre"
    white: float | Literal["auto"] | None = None
    rules: int = RULES
    rules_off: frozenset[Rule] = frozenset()

    def follows(self, rule: Rule) -> bool:
        return rule not in self.rules_off

    @classmethod
    def asked(
        cls,
        image_size: int | Sequence[int] | None,
        channels: int | None,
        framing: str = "centre",
        white: float | None = None,
    ) -> Self:
        """From a user's arguments."""
        return cls(
            None if image_size is None else checks.size("image_size", image_size),
            None if channels is None else checks.integer("channels", channels),
            framing=checks.choice("framing", framing, FRAMINGS),
            white=None if white is None else checks.positive("white", white),
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        assert self.size is not None
        assert self.channels is not None
        return (*self.size, self.channels)

    @property
    def fixed_white(self) -> float | None:
        assert self.white != "auto"
        return self.white

    @property
    def is_settled(self) -> bool:
        return None not in (self.size, self.channels) and "auto" not in (self.framing, self.white)

    def settled(self, sample: np.ndarray) -> Self:
        """From rows of height, width, channels and `white_of`."""
        rows = sample.tolist()
        sizes = {(each[0], each[1]) for each in rows}
        size = next(iter(sizes))
        if len(sizes) > 1 or max(size) > 128:
            size = (min(int(np.median([min(each[:2]) for each in rows])), self.side),) * 2
        size, framing = self.size or size, self.framing
        counts = collections.Counter(each[2] for each in rows)
        if counts[3]:
            counts[3] += counts.pop(1, 0)
        if framing == "auto":
            is_enough = np.median(share_in_centre(sample, size)) > _LEAST_SHARE_IN_CENTRE
            framing = "centre" if is_enough else "whole"
        return dataclasses.replace(
            self,
            size=size,
            channels=self.channels or counts.most_common(1)[0][0],
            framing=framing,
            white=shared_white(sample[:, 3]) if self.white == "auto" else self.white,
        )

    def conform(self, image: np.ndarray) -> np.ndarray:
        """Frames and resizes an image, and converts grey to or from RGB."""
        height, width, channels = self.shape
        found = image.shape[2]
        if found != channels and not {found, channels} <= {1, 3}:
            raise ValueError(f"it has {found} channels, and {channels} are expected")
        if image.shape[:2] != (height, width):
            is_rgb = found == 3 and image.dtype == np.uint8
            planes = [image] if is_rgb else list(np.moveaxis(image, 2, 0))
            pictures = (Image.fromarray(np.ascontiguousarray(plane)) for plane in planes)
            frame, resampling = FRAMINGS[self.framing], _RESAMPLING[self.resizing]
            fitted = (frame(x, (width, height), resampling) for x in pictures)  # type: ignore[operator]
            image = np.dstack([np.asarray(each) for each in fitted])
        if found == channels:
            return image
        if found == 1:
            return np.repeat(image, channels, axis=2)
        grey = image @ [[0.299], [0.587], [0.114]]
        return (grey.round() if image.dtype == np.uint8 else grey).astype(image.dtype)

    @property
    def resizing(self) -> str:
        return self.interpolation or "bilinear"

    @property
    def identity(self) -> tuple[object, ...]:
        """All that the pixels depend on, besides the file and the shape."""
        return self.resizing, self.framing, float(self.fixed_white or 0), self.rules

    def of_pictures(self, size: Size) -> Self:
        """For whole pictures of this size, to crop from."""
        return dataclasses.replace(self, size=size, framing="whole")


def shared_white(whites: np.ndarray) -> float | None:
    """One for all files, or a dark image would come out brighter than a light one."""
    return float(whites.max(initial=0)) or None


def share_in_centre(shapes: np.ndarray, size: Size) -> np.ndarray:
    """How much of each image the centre crop keeps. Rows begin with height and width."""
    ratios = shapes[:, 1] / shapes[:, 0] * size[0] / size[1]
    return np.minimum(ratios, 1 / ratios)
