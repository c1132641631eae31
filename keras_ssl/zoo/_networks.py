"""Opens networks by name: other libraries' pretrained ones, and our own with random weights."""

import functools
import logging
import random
import warnings
from collections.abc import Callable, Sequence

import keras

from keras_ssl import backbones
from keras_ssl.backbones.internal import is_pretrained_source, pretrained_at, published

_logger = logging.getLogger("keras_ssl")

UNTRAINED: dict[str, Callable[..., keras.Model]] = {
    "convnet": backbones.ConvNet,
    "resnet": backbones.ResNet,
    **{f"resnet{n}": functools.partial(backbones.ResNet, depth=n) for n in (18, 34, 50)},
    "vit": backbones.ViT,
}
# The size that a run gives to photos.
_UNTRAINED_SIZE = (64, 64)


def is_name(source: object) -> bool:
    return is_pretrained_source(source) or source in UNTRAINED


def backbone(name: str, size: Sequence[int] | None, shape: Sequence[int] | None) -> keras.Model:
    """For images of `shape`, or else of `size`, or else of the size that it was published with."""
    if name in UNTRAINED:
        return _untrained(name, shape or (*(size or _UNTRAINED_SIZE), 3))
    form = published(name)
    if shape is not None:
        # Smaller images are enlarged inside the model.
        is_small = shape[0] * shape[1] < form.usual_size[0] * form.usual_size[1]
        size = None if is_small else shape[:2]
    asked = None if size is None else (size[0], size[1])
    inner = asked or form.usual_size
    model = pretrained_at(name, shape or (*inner, 3), inner, form.interpolation)
    _logger.info(form.describe(name, asked))
    return model


def _untrained(name: str, shape: Sequence[int]) -> keras.Model:
    # Keras seeds each initializer from this generator. The user's own draws must not change.
    state = random.getstate()
    random.seed(0)
    try:
        model = UNTRAINED[name](input_shape=tuple(shape))
    finally:
        random.setstate(state)
    warnings.warn(
        f"{name} is untrained: its weights are random, so it is only a baseline. It gets "
        f"{shape[0]}x{shape[1]} pixels. For a pretrained network, give a name such as "
        "hf://timm/resnet18.a1_in1k.",
        stacklevel=1,
    )
    return model
