"""Pretrained networks, each behind the preprocessing that it was trained with."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_ssl._base import checks, extras, notes
from keras_ssl._maths import Tensor
from keras_ssl.backbones import _pixels, _pretraining, _published, _pyramid
from keras_ssl.backbones._ported import catalog

# Half the usual side, for a quarter of the cost. These networks do badly on smaller images.
PRETRAINED_SIDE = 112
_IDENTITY = np.eye(3)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])
_APPLICATIONS = [name for name in dir(keras.applications) if name[0].isupper()]
_OF_HUB = ("hf://", "kaggle://", "hub:")


@dataclasses.dataclass
class _Scaled:
    """A network that takes `pixels @ matrix + offset`."""

    model: keras.Model
    matrix: np.ndarray
    offset: np.ndarray


def pretrained(
    source: str,
    input_shape: Sequence[int] | None = None,
    *,
    weights: str | None = None,
    frozen: str | None = None,
) -> keras.Model:
    """A pretrained network as a backbone: pixels from 0 to 255 in, one feature vector out.

    The network's own scaling is inside. Grey images are repeated to three channels, and images
    smaller than 112 pixels, or than the only size that the network takes, are enlarged. Feature
    maps are averaged, and transformers with a class token return that. A method with such a
    backbone defaults to a gentle optimizer.

    Args:
        source: One of these:
            - A published network that this package builds itself: `"mobilenetv4-small"`,
              `"dinov2-small"` and the others of `keras-ssl zoo list`, or its `"hf://"` address.
              Its `pyramid_outputs` has the feature map of each stride, such as `"P3"` for 8.
            - A name from `keras.applications`, such as `"MobileNetV2"`.
            - A KerasHub preset: any other `"hf://"` address, a `"kaggle://"` handle, or `"hub:"`
              and a built-in name, an address or a folder. It needs the extra `hub`.
            - A KerasCV preset: `"cv:"` and a built-in name or a folder. It needs the extra `cv`.
        input_shape: (height, width, channels), with 1 or 3 channels. The default is the size that
            the network was published with.
        weights: For `keras.applications`: a weights file in place of the ImageNet download, or
            `"random"`.
        frozen: For a published convolutional network: a level such as `"P3"`. The layers that
            give it do not train.

    Example:

    >>> kssl.backbones.pretrained("MobileNet", (32, 32, 1), weights="random").output_shape
    (None, 1024)
    """
    shape = (*published(source).usual_size, 3) if input_shape is None else input_shape
    model = pretrained_at(source, shape, weights=weights, frozen=frozen)
    if not is_ported(source):
        return model
    every = _pyramid.with_pyramid(model)
    model = keras.Model(every.input, every.output["backbone"], name=model.name)
    model.pyramid_outputs = {name: x for name, x in every.output.items() if name != "backbone"}
    return _pretraining.declare(model)


def pretrained_at(
    source: str,
    input_shape: Sequence[int],
    size: Sequence[int] | None = None,
    interpolation: str | None = None,
    weights: str | None = None,
    frozen: str | None = None,
) -> keras.Model:
    """As `pretrained`, with the size that the network runs at, and how images are brought to it."""
    height, width, channels = _pixels.checked_shape(input_shape)
    if interpolation is not None:
        checks.choice("interpolation", interpolation, _published.INTERPOLATIONS)
    if channels not in (1, 3):
        raise ValueError(f"Pretrained networks take 1 or 3 channels. Received {channels}.")
    zoom = max(1.0, PRETRAINED_SIDE / min(height, width))
    shape = (*(size or (round(height * zoom), round(width * zoom))), 3)
    opener = _opener(source)
    if weights is not None and opener is not _application:
        raise ValueError(f"`weights` is only for keras.applications. {source} brings its own.")
    with _explaining(source):
        network = opener(source, shape, **({} if weights is None else {"weights": weights}))
        if frozen is not None:
            _pyramid.freeze_up_to(network.model, frozen)
    x = images = keras.Input((height, width, channels), name="images")
    if None not in (own := tuple(network.model.inputs[0].shape[1:3])) and own != shape[:2]:
        if size is not None:
            notes.tell(f"{source} runs only at {own[0]}x{own[1]}, so it resizes what it gets.")
        shape = (*own, 3)
    if shape[:2] != (height, width):
        # The `Resizing` layer would switch every later layer to training mode in a plain call.
        x = keras.ops.image.resize(x, shape[:2], interpolation or "bilinear")
    if channels == 1:
        x = layers.Concatenate()([x] * 3)
    x = _preprocess(x, network)
    x = network.model(keras.tree.map_structure(lambda _: x, network.model.input))
    freeze_unsaved_weights(network.model)
    features = _pool(x, _pretraining.declare(network.model))
    model = keras.Model(images, features, name="pretrained_backbone")
    if shape[:2] != (height, width) and keras.backend.backend() == "tensorflow":
        # Keras's `predict` then does without XLA, which has no other resizing.
        model.supports_jit = interpolation in (None, "bilinear", "nearest")
    return _pretraining.declare(model)


def published(source: str) -> _published.Published:
    if (opener := _opener(source)) is _application:
        return _published.of_application(source)
    with _explaining(source):
        if opener is _hub:
            return _published.of_hub(source.removeprefix("hub:"))
        found = opener is _ported and _published.of_config(catalog.address_of(source))
        return found or _published.Published()


def is_pretrained_source(name: Any) -> bool:
    names = *catalog.PINNED, *_APPLICATIONS
    return isinstance(name, str) and (name in names or name.startswith((*_OF_HUB, "cv:")))


def is_ported(source: str) -> bool:
    with _explaining(source):
        return catalog.architecture(source) is not None


def freeze_unsaved_weights(model: keras.Model) -> None:
    for variable in model.weights:
        # KerasHub's DINOv2 does not save this variable, so training it would change the model
        # that is loaded again.
        if variable.name == "interpolated_position_embeddings":
            variable.trainable = False


def _explaining(source: str) -> contextlib.AbstractContextManager[None]:
    return extras.explaining(lambda cause: f"Cannot load the backbone {source!r}: {cause}")


def _opener(source: str) -> Callable[..., _Scaled]:
    if not is_pretrained_source(source):
        checks.choice("backbone", source, [*catalog.PINNED, *_APPLICATIONS, "hf://...", "cv:..."])
    if is_ported(source):
        return _ported
    return _hub if source.startswith(_OF_HUB) else _cv if source.startswith("cv:") else _application


def _ported(source: str, shape: Sequence[int]) -> _Scaled:
    images = keras.Input(tuple(shape), name="images")
    scale, offset = _published.scaling(catalog.address_of(source))
    model = keras.Model(images, catalog.features(source, images), name="network")
    return _Scaled(model, _IDENTITY * scale, np.zeros(3) + offset)


def _application(name: str, shape: Sequence[int], weights: str = "imagenet") -> _Scaled:
    create = getattr(keras.applications, name)
    chosen = None if weights == "random" else str(Path(weights).expanduser())
    model = create(include_top=False, weights=chosen, input_shape=tuple(shape))
    # Each family's preprocessing is affine, so four pixels reveal it.
    pixels = np.concatenate([np.zeros((1, 3)), 255 * _IDENTITY])[None, None]
    seen = sys.modules[create.__module__].preprocess_input(pixels)[0, 0]
    network = _Scaled(model, (seen[1:] - seen[0]) / 255, seen[0])
    lacks_a_layer = weights != "imagenet" and "EfficientNetB" in name
    return _as_on_imagenet(network) if lacks_a_layer else network


def _as_on_imagenet(network: _Scaled) -> _Scaled:
    """Makes up for a layer that Keras puts in an EfficientNet only for `weights="imagenet"`.

    Those weights, and any tuned from them, hold ImageNet's deviation in the place of a variance,
    and that layer divides by its root a second time. No other family has such a layer.
    """
    (norm,) = (x for x in network.model.layers if isinstance(x, layers.Normalization))
    mean, variance = (weight.ravel() for weight in norm.get_weights()[:2])
    if not np.allclose(variance, _IMAGENET_DEVIATION, atol=1e-3):
        return network
    gain = _IMAGENET_DEVIATION**-0.5
    offset = network.offset * gain + 255 * mean * (1 - gain)
    return _Scaled(network.model, network.matrix * gain, offset)


def _hub(source: str, shape: Sequence[int]) -> _Scaled:
    hub = extras.require("keras_hub", "hub")
    preset, side = source.removeprefix("hub:"), min(shape[:2])
    # Some take only squares, and some only their own size.
    for each in (tuple(shape), (side, side, 3)):
        with contextlib.suppress(TypeError, ValueError):
            model = hub.models.Backbone.from_preset(preset, image_shape=each)
            break
    else:
        model = hub.models.Backbone.from_preset(preset)
    if len(model.inputs) != 1 or len(model.inputs[0].shape) != 4:
        raise ValueError("it is not a network of images alone")
    converter = hub.layers.ImageConverter.from_preset(preset)
    if converter is None:
        # KerasHub has no converter for most Transformers models.
        scale, offset = _published.scaling(preset)
    else:
        scale, offset = converter.scale or 1.0, converter.offset or 0.0
    return _Scaled(model, _IDENTITY * np.asarray(scale), np.zeros(3) + offset)


def _cv(source: str, shape: Sequence[int]) -> _Scaled:
    base, preset = extras.require("keras_cv", "cv").models.Backbone, source.removeprefix("cv:")
    # Only a family's own class knows its names.
    kind = next((each for each in base.__subclasses__() if preset in each.presets), base)
    model = kind.from_preset(preset)
    # Without its own rescaling, a KerasCV network takes pixels from 0 to 1.
    scale = 1.0 if getattr(model, "include_rescaling", True) else 1 / 255
    return _Scaled(model, _IDENTITY * scale, np.zeros(3))


def _preprocess(x: Tensor, network: _Scaled) -> Tensor:
    order = np.abs(network.matrix).argmax(axis=0)
    if (order != np.arange(3)).any():
        x = keras.ops.take(x, order.tolist(), axis=-1)
    scale = network.matrix[order, range(3)].tolist()
    return layers.Rescaling(scale, network.offset.tolist())(x)


def _pool(x: Tensor, model: keras.Model) -> Tensor:
    if len(x.shape) == 4:
        return layers.GlobalAveragePooling2D()(x)
    if len(x.shape) == 2:
        return x
    has_token = any(v.name in ("cls_token", "class_token") for v in model.weights)
    return x[:, 0] if has_token else layers.GlobalAveragePooling1D()(x)
