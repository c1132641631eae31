"""Opens networks by name: pretrained ones, and our own with random weights."""

import contextlib
import functools
import math
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import keras

from keras_ssl import backbones
from keras_ssl._base import fetching, notes
from keras_ssl.backbones.internal import (
    catalog,
    is_ported,
    is_pretrained_source,
    pretrained_at,
    published,
)
from keras_ssl.data.internal import Preprocessing, Provenance
from keras_ssl.zoo import _manifest

UNTRAINED: dict[str, Callable[..., keras.Model]] = {
    "convnet": backbones.ConvNet,
    "resnet": backbones.ResNet,
    **{f"resnet{n}": functools.partial(backbones.ResNet, depth=n) for n in (18, 34, 50)},
    "vit": backbones.ViT,
}
# The size that a run gives to photos.
_UNTRAINED_SIZE = (64, 64)
_PRESET_FILES = (
    *("metadata.json", "preprocessor_config.json", "image_converter.json"),
    *("model.safetensors", "model.weights.h5"),
)


def is_name(source: object) -> bool:
    return is_pretrained_source(source) or source in UNTRAINED


def backbone(
    name: str, size: Sequence[int] | None, shape: Sequence[int] | None, revision: str | None
) -> tuple[keras.Model, Preprocessing]:
    """For images of `shape`, or else of `size`, or else of the size that it was published with."""
    if name in UNTRAINED:
        height, width, channels = shape or (*(size or _UNTRAINED_SIZE), 3)
        return _untrained(name, (height, width, channels)), Preprocessing((height, width), channels)
    form = published(source := pinned(name, revision))
    height, width, channels = shape or (*(size or form.usual_size), 3)
    # Images of a smaller `shape` are enlarged inside the model.
    is_usual = height * width < math.prod(form.usual_size) if shape else size is None
    asked = None if is_usual else (height, width)
    inner = asked or form.usual_size
    model = pretrained_at(source, (height, width, channels), inner, form.interpolation)
    notes.tell(form.describe(name, asked))
    how = Preprocessing((height, width), channels, form.interpolation)
    return model, how.replace(crop_fraction=form.crop_fraction)


def revision_of(source: str | None) -> str | None:
    """The commit that a whole repository on Hugging Face is at, or is pinned to."""
    if known := catalog.pinned(source):
        return known.revision
    if source and re.fullmatch(r"hf://[^/@]+/[^/@]+", source):
        for name in ("config.json", _manifest.MANIFEST):
            with contextlib.suppress(FileNotFoundError, ConnectionError):
                return fetching.from_hub(f"{source}/{name}").parent.name
    return None


def pinned(source: str, revision: str | None) -> str:
    """KerasHub takes no revision, so the files of an earlier one are given to it as a folder."""
    if revision is None or revision == revision_of(source):
        return source
    address = f"{catalog.address_of(source).partition('@')[0]}@{revision}"
    if is_ported(address):
        return address
    folder = fetching.from_hub(f"{source}@{revision}/config.json").parent
    for name in _PRESET_FILES:
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            fetching.from_hub(f"{source}@{revision}/{name}", fetching.LARGEST_FILE)
    return f"hub:{folder}"


def provenance(name: str, revision: str | None = None) -> Provenance:
    """What a published network has learned from is not known, so no image is barred by it."""
    if (known := catalog.pinned(name)) and revision in (None, known.revision):
        return Provenance(sources=(known.source(),))
    prefix, _, rest = name.partition(":")
    source = {"name": f"{prefix}:{Path(rest).name}" if prefix in ("hub", "cv") else name}
    if revision := revision or revision_of(name):
        source["revision"] = revision
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            card = fetching.from_hub(f"{name}@{revision}/README.md")
            licences = re.findall(rb"(?m)^license: *([\w.-]+)", card.read_bytes())
            source |= {"license": licences[0].decode()} if licences else {}
    return Provenance(sources=() if name in UNTRAINED else (source,))


def _untrained(name: str, shape: Sequence[int]) -> keras.Model:
    # Keras seeds each initializer from this generator. The user's own draws must not change.
    state = random.getstate()
    random.seed(0)
    try:
        model = UNTRAINED[name](input_shape=tuple(shape))
    finally:
        random.setstate(state)
    notes.warn(
        f"{name} is untrained: its weights are random, so it is only a baseline. It gets "
        f"{shape[0]}x{shape[1]} pixels. For a pretrained network, give a name such as "
        "resnet18-timm."
    )
    return model
