"""The size, the interpolation and the scaling that a pretrained network was published with."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import extras, fetching

Size = tuple[int, int]

_USUAL_SIZE = (224, 224)
# Those of `keras.applications` that differ from the usual.
_SIDES = {
    **dict.fromkeys(("InceptionV3", "InceptionResNetV2", "Xception"), 299),
    "NASNetLarge": 331,
    **{f"EfficientNetB{n}": x for n, x in enumerate((224, 240, 260, 300, 380, 456, 528, 600))},
    **{f"EfficientNetV2B{n}": x for n, x in enumerate((224, 240, 260, 300))},
    **{"EfficientNetV2S": 384, "EfficientNetV2M": 480, "EfficientNetV2L": 480},
}
_BICUBIC_FAMILIES = ("EfficientNetB", "ConvNeXt")
# Transformers names an interpolation by its number in Pillow.
_RESAMPLING = {0: "nearest", 1: "lanczos3", 2: "bilinear", 3: "bicubic"}
INTERPOLATIONS = tuple(_RESAMPLING.values())


@dataclasses.dataclass(frozen=True)
class Published:
    """`size` is `None` for a network that does not say."""

    size: Size | None = None
    interpolation: str = "bilinear"
    # The share of each side that its centre crop keeps.
    crop_fraction: float = 1.0

    @property
    def usual_size(self) -> Size:
        return self.size or _USUAL_SIZE

    def describe(self, source: str, asked: Size | None, interpolation: str | None = None) -> str:
        """A note for the user, who may have asked for a size or an interpolation."""
        size, interpolation = asked or self.usual_size, interpolation or self.interpolation
        start = f"{source} gets {size[0]}x{size[1]} pixels with {interpolation} resizing"
        if (self.size, self.interpolation) == (size, interpolation):
            return f"{start}, as it was published."
        if self.size is None and asked is None:
            return f"{start}, which is a guess: it names no size. --image-size sets another."
        if self.size is None:
            return f"{start}."
        return f"{start}. It was published at {self.size[0]}x{self.size[1]}, {self.interpolation}."


def of_application(name: str) -> Published:
    size = (_SIDES[name],) * 2 if name in _SIDES else _USUAL_SIZE
    return Published(size, "bicubic" if name.startswith(_BICUBIC_FAMILIES) else "bilinear")


def of_config(preset: str) -> Published | None:
    """What the files of timm or of Transformers say."""
    if timm := read_json(preset, "config.json").get("pretrained_cfg"):
        kept = min(timm.get("crop_pct") or 1.0, 1.0)
        return _checked(timm.get("input_size", [])[1:], timm.get("interpolation"), kept)
    if config := read_json(preset, "preprocessor_config.json"):
        size = config.get("do_center_crop", True) and config.get("crop_size")
        return _checked(size or config.get("size"), _RESAMPLING.get(config.get("resample", 2)))
    return None


def of_hub(preset: str) -> Published:
    hub = extras.require("keras_hub", "hub")
    if found := of_config(preset):
        return found
    converter = hub.layers.ImageConverter.from_preset(preset)
    return _checked(converter.image_size, converter.interpolation) if converter else Published()


def scaling(preset: str) -> tuple[Any, Any]:
    """The factor and the offset that timm or Transformers apply to pixels from 0 to 255."""
    if timm := read_json(preset, "config.json").get("pretrained_cfg"):
        return 1 / 255 / np.array(timm["std"]), -np.divide(timm["mean"], timm["std"])
    if not (config := read_json(preset, "preprocessor_config.json")):
        raise ValueError("it has no preprocessor_config.json to say how its pixels are scaled")
    mean, deviation = np.array(0.0), np.array(1.0)
    if config.get("do_normalize", True):
        mean, deviation = np.array(config["image_mean"]), np.array(config["image_std"])
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    return factor / deviation, -mean / deviation


def read_json(preset: str, name: str) -> dict[str, Any]:
    """A file of a folder or of a Hugging Face repository. It is empty if there is none."""
    path = Path(preset, name).expanduser()
    if preset.startswith(fetching.HUB):
        try:
            path = fetching.from_hub(f"{preset}/{name}")
        except FileNotFoundError:
            return {}
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}


def _checked(size: Any, interpolation: Any, crop_fraction: float = 1.0) -> Published:
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size.get("height"), size.get("width"))
    sides = (size, size) if isinstance(size, int) else tuple(size or ())
    is_size = len(sides) == 2 and all(isinstance(side, int) and side > 0 for side in sides)
    known = interpolation if interpolation in INTERPOLATIONS else "bilinear"
    return Published((sides[0], sides[1]) if is_size else None, known, crop_fraction)
