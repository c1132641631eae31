"""Joins a backbone and a stack of heads into one model with named taps."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_ssl._backend.graphs import walk
from keras_ssl._base import model_file
from keras_ssl._maths import Taps, Tensor
from keras_ssl.backbones.internal import pixel_scaling, with_mean_patch
from keras_ssl.data.internal import check_scale
from keras_ssl.layers.internal import Head
from keras_ssl.models import _own_backbones

_POOLING = {3: layers.GlobalAveragePooling1D, 4: layers.GlobalAveragePooling2D}


def Encoder(inputs: Any, outputs: Any, name: str) -> keras.Model:
    """A plain model, so that it loads without this package, whose `predict` checks its images."""
    model = keras.Model(inputs, outputs, name=name)
    if not are_features(model.input_shape[1:]):
        model.predict = functools.partial(_checked_predict, model)
    return model


def _checked_predict(model: keras.Model, /, x: Any, *args: Any, **kwargs: Any) -> Any:
    check_scale(x, "x")
    # A model of any size would take the rows of one grey image for a batch.
    if isinstance(x, np.ndarray) and x.ndim == 3 and x.shape[2] == model.input_shape[3]:
        raise ValueError(f"Expected a batch of images. Received shape {x.shape}: use x[None].")
    return keras.Model.predict(model, x, *args, **kwargs)


def are_features(shape: Sequence[int | None] | None) -> bool:
    """Whether one input of this shape is a row of stored features, and no image."""
    return shape is not None and len(shape) == 1


def assemble_encoder(
    backbone: keras.Model, heads: Sequence[keras.Layer], shape: Sequence[int], patch_units: int = 0
) -> keras.Model:
    """With `patch_units`, it has the tap `mean_patch`, whose map can learn a teacher's patches."""
    images = keras.Input(tuple(shape), name="images")
    is_ready = are_features(shape) or _own_backbones.scales_itself(backbone)
    given = images if is_ready else pixel_scaling()(images)
    features = _own_backbones.features_among(backbone(given))
    if not hasattr(features, "shape") or len(features.shape) not in (2, 3, 4):
        raise ValueError(
            "The backbone must return features, tokens or a feature map. Received: "
            f"{features}. Wrap it in a keras.Model that returns the output that you want."
        )
    if len(features.shape) > 2:
        features = _POOLING[len(features.shape)]()(features)
    taps = {"backbone": features}
    if patch_units:
        both = with_mean_patch(keras.Model(images, features), patch_units)
        images, taps = both.input, dict(both.output)
    taps |= run_heads(heads, taps["backbone"])
    # These make every output float32, and name it after its tap.
    outputs = {
        name: layers.Activation("linear", dtype="float32", name=f"{name}_tap")(value)
        for name, value in taps.items()
    }
    # An empty description says that it takes its images in the default way.
    return model_file.attach(Encoder(images, outputs, name="encoder"), dict)


def heads_of(encoder: keras.Model) -> list[keras.Layer]:
    return [layer for layer in encoder.layers if isinstance(layer, Head)]


def run_heads(heads: Sequence[keras.Layer], x: Tensor, **kwargs: Any) -> Taps:
    """Runs the heads one after another, and returns every stage."""
    stages = []
    for head in heads:
        if isinstance(head, Head):
            taps = head(x, return_taps=True, **kwargs)
            stages += [taps[name] for name in _stage_names(head)]
        else:
            stages.append(head(x, **kwargs))
        x = stages[-1]
    return dict(zip(tap_names(heads)[1:], stages, strict=True))


def tap_names(heads: Sequence[keras.Layer]) -> list[str]:
    """From the input to the output. Stages are numbered through the whole stack."""
    names, hidden, codes = ["backbone"], 0, 0
    for stage in [name for head in heads for name in _stage_names(head)][:-1]:
        if stage == "code":
            codes += 1
            names.append("code" if codes == 1 else f"code_{codes}")
        else:
            hidden += 1
            names.append(f"head_{hidden}")
    return [*names, "projection"]


def limit_of(tap: str, heads: Sequence[keras.Layer]) -> str | None:
    if tap.startswith(("head_", "code")):
        return "it is never negative"
    limit = getattr(heads[-1], "_limit", None) if tap == "projection" else None
    return limit and f"it {limit}"


def _stage_names(head: keras.Layer) -> list[str]:
    return list(head._stage_widths(1)) if isinstance(head, Head) else ["projection"]


def declared_shape(backbone: keras.Model) -> tuple[int, ...] | None:
    """The shape of input that the backbone was made for, if it names one in full."""
    shape = getattr(backbone, "input_shape", None)
    if shape is None:
        return None
    if not isinstance(shape, tuple) or len(shape) not in (2, 4) or shape[1:] == (None,):
        raise ValueError(
            "The backbone must take one batch of images, (batch, height, width, channels), or of "
            f"features, (batch, features). Received a backbone whose input shape is {shape}."
        )
    return None if None in shape[1:] else shape[1:]


@contextlib.contextmanager
def any_size(models: Sequence[keras.Layer]) -> Iterator[None]:
    """Lets the functional models among `models` take views of a size that is not their own."""
    specs = [(m, m.input_spec) for m in models if isinstance(m, keras.Function) and m.input_spec]
    for model, _ in specs:
        model.input_spec = None
    try:
        yield
    finally:
        for model, spec in specs:
            model.input_spec = spec


def takes_size(encoder: keras.Model, size: Sequence[int]) -> bool:
    """Whether the layers work on images of this height and width. Flattening does not."""

    def features(size: Sequence[int]) -> np.ndarray:
        images = np.zeros((2, *size, encoder.input_shape[-1]), "float32")
        images[1] = 255
        with any_size(walk(encoder)), keras.StatelessScope():
            found = encoder(keras.ops.convert_to_tensor(images), training=False)["backbone"]
        return keras.ops.convert_to_numpy(keras.ops.cast(found, "float32"))

    try:
        # A map that has shrunk to nothing fails in TensorFlow's trace. Elsewhere its mean is NaN
        # or, if it is padded again, no longer depends on the image.
        traced = keras.layers.Lambda(lambda x: encoder(x, training=False)["backbone"])
        with any_size(walk(encoder)):
            traced(keras.KerasTensor((2, *size, encoder.input_shape[-1])))
        if not np.isfinite(found := features(size)).all():
            return False
        return not np.array_equal(*found) or np.array_equal(*features(encoder.input_shape[1:3]))
    except Exception:  # Each backend has errors of its own for a wrong shape.
        return False
