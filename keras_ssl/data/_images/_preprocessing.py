"""How an image becomes a model's input: its size, its channels, its framing and its scale."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from PIL import Image, ImageOps

from keras_ssl._base import checks
from keras_ssl._base.rules import OF_PIXELS, Rule
from keras_ssl._base.settings import DataConfig, Recipe

Size = tuple[int, int]
_RESAMPLING = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos3": Image.Resampling.LANCZOS,
}


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """A sample of the images settles a missing size or channel count, and `"auto"`.

    Attributes:
        framing: `"whole"` stretches the image to `size`, and `"centre"` crops it.
        crop_fraction: The share of each side of that crop which is kept.
        max_value: What becomes 255, in files whose type does not say. With `None`, each file goes
            by its own values, and with `"auto"` by those of all training files.
        pixel_range: The part of the 0-255 scale that the network itself spreads out, if any.
    """

    size: Size | None = None
    channels: int | None = None
    interpolation: str = "bilinear"
    framing: str = "whole"
    crop_fraction: float = 1.0
    max_value: float | Literal["auto"] | None = None
    pixel_range: tuple[float, float] | None = None
    rules_off: frozenset[Rule] = frozenset()

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """The keys are those of a recipe, and `interpolation`."""
        said = Recipe.of({x: table.get(x) for x in Recipe.settings()})
        interpolation = table.get("interpolation") or "bilinear"
        own = cls(
            channels=said.channels,
            interpolation=checks.choice("interpolation", interpolation, _RESAMPLING),
            crop_fraction=said.crop_fraction,
            max_value=table.get("white"),
            pixel_range=None if said.pixel_range == "auto" else tuple(said.pixel_range),  # type: ignore[arg-type]
        )
        return own.overridden(said)

    def table(self) -> dict[str, Any]:
        found = {
            "image_size": self.size and list(self.size),
            "channels": self.channels,
            "interpolation": self.interpolation,
            "framing": self.framing,
            "crop_fraction": self.crop_fraction if self.crop_fraction < 1 else None,
            "white": self.max_value,
            "pixel_range": self.pixel_range and list(self.pixel_range),
            "rules_off": sorted(map(str, self.rules_off)),
        }
        return {key: value for key, value in found.items() if value}

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def overridden(self, said: DataConfig) -> Self:
        """With the size, the framing, the white and the rules that the user asked for."""
        return self.replace(
            size=checks.size("image_size", said.image_size) if said.image_size else self.size,
            framing=self.framing if said.framing == "auto" else said.framing,
            max_value=self.max_value if said.white == "auto" else float(said.white),
            rules_off=self.rules_off | OF_PIXELS.intersection(said.rules_off),
        )

    def follows(self, rule: Rule) -> bool:
        return rule not in self.rules_off

    @property
    def shape(self) -> tuple[int, int, int]:
        assert self.size is not None
        assert self.channels is not None
        return (*self.size, self.channels)

    def settled(self, sample: np.ndarray, side: int) -> Self:
        """From some images' `FACTS`. Mixed or large sizes become a square of at most `side`."""
        sizes = set(sample[["height", "width"]].tolist())
        size = next(iter(sizes))
        if len(sizes) > 1 or max(size) > 128:
            size = (min(int(np.median(np.minimum(sample["height"], sample["width"]))), side),) * 2
        counts = collections.Counter(sample["channels"].tolist())
        if counts[3]:
            counts[3] += counts.pop(1, 0)
        return self.replace(
            size=self.size or size,
            channels=self.channels or counts.most_common(1)[0][0],
            max_value=shared_max_value(sample) if self.max_value == "auto" else self.max_value,
        )

    def conform(self, image: np.ndarray) -> np.ndarray:
        """Frames and resizes an image, and converts grey to or from RGB."""
        height, width, channels = self.shape
        found = image.shape[2]
        if found != channels and not {found, channels} <= {1, 3}:
            raise ValueError(f"it has {found} channels, and {channels} are expected")
        if not self.keeps(image.shape[:2]):
            is_rgb = found == 3 and image.dtype == np.uint8
            planes = [image] if is_rgb else list(np.moveaxis(image, 2, 0))
            pictures = (Image.fromarray(np.ascontiguousarray(plane)) for plane in planes)
            image = np.dstack([np.asarray(self._framed(x, (width, height))) for x in pictures])
        if found == channels:
            return image
        if found == 1:
            return np.repeat(image, channels, axis=2)
        grey = image @ [[0.299], [0.587], [0.114]]
        return (grey.round() if image.dtype == np.uint8 else grey).astype(image.dtype)

    def keeps(self, size: tuple[int, ...]) -> bool:
        """Whether an image of this size needs no resizing."""
        return size == self.size and (self.framing == "whole" or self.crop_fraction == 1)

    def _framed(self, picture: Image.Image, size: Size) -> Image.Image:
        resampling = _RESAMPLING[self.interpolation]
        if self.framing == "whole":
            return picture.resize(size, resampling)
        return ImageOps.fit(picture, size, resampling, bleed=(1 - self.crop_fraction) / 2)

    def spread(self, images: np.ndarray) -> np.ndarray:
        """What the network does with `pixel_range`."""
        if self.pixel_range is None:
            return images
        low, high = self.pixel_range
        return (images.astype("float32") - low) * np.float32(255 / (high - low))

    def cuts_nothing(self, facts: np.ndarray) -> bool:
        return self.keeps(self.shape[:2]) and bool((self.share_in_centre(facts) > 0.99).all())

    def share_in_centre(self, facts: np.ndarray) -> np.ndarray:
        """How much of each image a crop of this shape keeps."""
        ratios = facts["width"] / facts["height"] * self.shape[0] / self.shape[1]
        return np.minimum(ratios, 1 / ratios)


def shared_max_value(facts: np.ndarray) -> float | None:
    """One for all files, or a dark image would come out brighter than a light one."""
    return float(facts["max_value"].max(initial=0)) or None
