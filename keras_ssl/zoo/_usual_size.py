"""The size that a model of any size was trained on."""

import json
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import keras

from keras_ssl.backbones.internal import PRETRAINED_SIDE


def record(model: keras.Model, size: Sequence[int]) -> None:
    """As the shape that the input layer is built for, so that any model on that input has it."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.InputLayer):
            layer.build((None, *size, model.input_shape[3]))


def read(model: keras.Model, file: Path) -> tuple[int, ...]:
    """The height and width of the model that `file` held."""
    own = model.input_shape[1:3]
    if None not in own:
        return own
    # Format 1 has it in the name of the input.
    if found := re.fullmatch(r"images_usually_(\d+)x(\d+)", model.inputs[0].name):
        return int(found[1]), int(found[2])
    # Keras saves the shape that a layer was built for, and forgets it on loading.
    with zipfile.ZipFile(file) as archive:
        layers = json.loads(archive.read("config.json"))["config"].get("layers") or [{}]
    shape = (layers[0].get("build_config") or {}).get("input_shape") or ()
    if len(shape) == 4 and all(isinstance(side, int) and side > 0 for side in shape[1:3]):
        return tuple(shape[1:3])
    height, width = (side or PRETRAINED_SIDE for side in own)
    warnings.warn(
        f"{file} does not say which size of image it was trained on, so {height}x{width} is "
        "assumed. For another size, save it with a `keras.Input` of that size.",
        stacklevel=1,
    )
    return height, width
