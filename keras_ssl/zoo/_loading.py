"""Loads an encoder from wherever it is."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import keras

from keras_ssl import layers, models
from keras_ssl._backend import graphs
from keras_ssl._base import checks, extras, file_kinds, run_folder, run_record
from keras_ssl.backbones.internal import (
    FEATURE_MAP,
    checked_shape,
    freeze_unsaved_weights,
    pretrained_at,
    pretraining,
    with_feature_map,
)
from keras_ssl.models.internal import Encoder, assemble_encoder, heads_of
from keras_ssl.zoo import _archive, _fetching, _manifest, _networks, _registry, _usual_size
from keras_ssl.zoo._registry import Source
from keras_ssl.zoo._rendering import as_its_run_read, rendering_of, with_range, with_rendering

_EXPECTED = "a run folder, a .keras file, a zoo name or a network such as hf://OWNER/MODEL"


def load(
    name_or_path: Source, tap: str | None = None, *, input_shape: Sequence[int] | None = None
) -> keras.Model:
    """A trained encoder, from images on the 0-255 scale to its taps.

    Hashes are checked at every load, and no code is run from a file. Downloads are cached.

    Args:
        name_or_path: One of these:
            - A name from `list_models`, or a zoo folder.
            - A run folder, or a `.keras` file of an encoder, a method or a backbone.
            - `"hf://OWNER/REPO"`, a zoo folder on Hugging Face.
            - `"https://...#sha256=HASH"`, a `.keras` file or a `manifest.json`.
            - A pretrained network that `kssl.backbones.pretrained` takes, such as
              `"hf://facebook/dinov2-small"`. Its only tap is `"backbone"`. It runs at the size that
              it was published with, and enlarges images of a smaller `input_shape` to that.
            - `"convnet"`, `"resnet18"`, `"resnet34"`, `"resnet50"` or `"vit"`, with a warning: it
              has random weights, the same each time, and is a baseline.
        tap: Return only this tap: `"backbone"` is before the projection head, and `"projection"`
            after it. The result can be the backbone of a method. `None` gives a dict of all
            but `"feature_map"`, which is the backbone's grid before it is pooled: (rows, height,
            width, channels), of a transformer too.
        input_shape: (height, width, channels), for a model of just that size. By default it takes
            any height and width if its layers can, and otherwise those that it was trained on.
            Features are best near that size.

    Example:

    >>> backbone = kssl.zoo.load("fashion-mnist-simclr-nonneg", tap="backbone")
    >>> backbone.predict(kssl.data.load().x_test[:4], verbose=0).shape
    (4, 512)
    """
    if input_shape is None:
        encoder = _open(name_or_path)
        free = graphs.of_any_size(encoder)
        return _tapped(free, tap, encoder.input_shape[1:3], not is_untrained(name_or_path))
    shape = checked_shape(input_shape)
    encoder = _reshaped(_open(name_or_path, shape), shape, name_or_path)
    return _tapped(encoder, tap, is_trained=not is_untrained(name_or_path))


def load_as_trained(
    source: Source,
    tap: str | None = None,
    image_size: int | Sequence[int] | None = None,
    framing: str | None = None,
    white: float | None = None,
    pixel_range: Sequence[float] | None = None,
) -> keras.Model:
    """As `load`, for images of one size: `image_size`, or else the one that it was trained on.

    Read its images with `rendering_of`. That gives `framing` and `white` in place of its own.
    """
    size = None if image_size is None else checks.size("image_size", image_size)
    encoder = _open(source, size=size)
    if size is not None:
        encoder = _reshaped(encoder, (*size, encoder.input_shape[3]), source)
    if pixel_range is not None:
        encoder = with_range(encoder, pixel_range)
    path = Path(source).expanduser()
    own = as_its_run_read(encoder, path if path.suffix == ".keras" else path / run_folder.ENCODER)
    asked = dataclasses.replace(own, framing=framing or own.framing, white=white or own.white)
    return _tapped(with_rendering(encoder, asked), tap, is_trained=not is_untrained(source))


def is_untrained(source: Source) -> bool:
    """Whether it names a network with random weights."""
    return source in _networks.UNTRAINED and _is_network(source)


def is_saved_encoder(name: object) -> bool:
    if not isinstance(name, str):
        return False
    if name.startswith(_fetching.HUB) and "#" not in name:
        try:
            return _is_on_the_hub(name)
        except ConnectionError:
            # KerasHub has a cache of its own.
            return False
    if _fetching.is_remote(name) or name.endswith(".keras"):
        return True
    is_run = (Path(name).expanduser() / run_folder.CONFIG).is_file()
    return is_run or _registry.find(name) is not None


def from_entry(entry: _manifest.Entry, shape: Sequence[int] | None = None) -> keras.Model:
    """`shape` is for a backbone that is built anew, at any size."""
    manifest, file = entry.manifest, entry.weights()
    with _fetching.forgetting_on_failure(file):
        encoder = _archive.read(file)
    if manifest.get("backbone"):
        extras.require("keras_hub", "hub")
        shape = shape or manifest["input_shape"]
        interpolation = manifest["backbone"].get("interpolation")
        backbone = pretrained_at(f"hub:{entry.backbone()}", shape, None, interpolation)
        encoder = assemble_encoder(backbone, heads_of(encoder), shape)
        said = {
            key: manifest["backbone"][key]
            for key in ("framing", "white")
            if key in manifest["backbone"]
        }
        encoder = with_rendering(encoder, dataclasses.replace(rendering_of(encoder), **said))
    else:
        encoder, shape = _as_encoder(encoder, file), manifest["input_shape"]
    if (found := signature(encoder)) != (expected := (list(shape), manifest["taps"])):
        raise ValueError(
            f"{file} has the input shape and the taps {found}, and its manifest expects "
            f"{expected}. Write the folder again with `keras-ssl zoo add`."
        )
    return encoder


def signature(encoder: keras.Model) -> tuple[list[int], dict[str, int]]:
    return list(encoder.input_shape[1:]), {tap: x.shape[-1] for tap, x in encoder.output.items()}


@functools.cache
def _is_on_the_hub(address: str) -> bool:
    """Other repositories are KerasHub's to open."""
    try:
        return _registry.find(address) is not None
    except FileNotFoundError:
        return False


def _is_network(source: Source) -> bool:
    """A run or a zoo entry of the same name comes first."""
    if not _networks.is_name(source) or is_saved_encoder(source):
        return False
    if not _fetching.is_remote(source):
        return not (Path(source) / run_folder.ENCODER).is_file()
    # Otherwise the zoo says what is wrong with the address, with or without KerasHub.
    with contextlib.suppress(FileNotFoundError, ConnectionError):
        return bool(_fetching.from_hub(f"{source}/config.json", _manifest.LARGEST))
    return False


def _reshaped(encoder: keras.Model, shape: Sequence[int], source: Source) -> keras.Model:
    if tuple(shape) == (own := encoder.input_shape[1:]):
        return encoder
    try:
        return graphs.copy(graphs.resized(encoder, shape))
    except Exception as error:  # Each backend has errors of its own for a wrong shape.
        raise ValueError(
            f"{source} takes images of shape {own}, and cannot take {shape}. Bring the images to "
            "its shape, or leave the size out."
        ) from error


def _tapped(
    encoder: keras.Model,
    tap: str | None,
    size: Sequence[int] | None = None,
    is_trained: bool = True,
) -> keras.Model:
    freeze_unsaved_weights(encoder)
    if tap is None:
        loaded = Encoder(encoder.input, encoder.output, name=encoder.name)
    else:
        if checks.choice("tap", tap, [*encoder.output, FEATURE_MAP]) not in encoder.output:
            encoder = with_feature_map(encoder)
        output = encoder.output[tap]
        if output.dtype != "float32":
            output = keras.layers.Activation("linear", dtype="float32", name=f"{tap}_tap")(output)
        loaded = Encoder(encoder.input, output, name="pretrained_backbone")
    if size is not None:
        _usual_size.record(loaded, size)
    return pretraining.declare(loaded) if is_trained else loaded


def _open(
    source: Source, shape: Sequence[int] | None = None, size: Sequence[int] | None = None
) -> keras.Model:
    """A model that is built anew takes `shape`, or `size` with its own channels."""
    if _is_network(source):
        backbone = _networks.backbone(str(source), size, shape)
        return _from_backbone(backbone, backbone.input_shape[1:])
    is_remote = _fetching.is_remote(source)
    file = _remote_file(str(source)) if is_remote else _local_file(Path(source).expanduser())
    if file is None:
        entry = _registry.require(source, _EXPECTED)
        return from_entry(entry, (*size, entry.manifest["input_shape"][2]) if size else shape)
    with _fetching.forgetting_on_failure(file):
        return _as_encoder(_archive.read(file), file, shape or size)


def _remote_file(source: str) -> Path | None:
    if not urlsplit(source).path.endswith(".keras"):
        return None
    address, sha256 = _fetching.split_hash(source)
    return _fetching.fetch(address, sha256, _fetching.cached(f"{sha256}.keras"))


def _local_file(path: Path) -> Path | None:
    if path.name == _manifest.MANIFEST or (path / _manifest.MANIFEST).is_file():
        return None
    if path.is_file():
        if path.suffix != ".keras":
            kind = file_kinds.describe_file(path)
            raise ValueError(f"Expected {_EXPECTED}. Received {path}, which is {kind}.")
        return path
    if (path / run_folder.ENCODER).is_file():
        return path / run_folder.ENCODER
    if (path / run_folder.CONFIG).is_file():
        raise run_record.unfinished(path)
    return None


def _as_encoder(model: keras.Model, file: Path, asked: Sequence[int] | None = None) -> keras.Model:
    model = model.encoder if isinstance(model, models.Method) else model
    shape = getattr(model, "input_shape", ())
    if not isinstance(shape, tuple) or len(shape) != 4 or shape[3] is None:
        raise ValueError(f"{file} is not a model of images, (batch, height, width, channels).")
    is_free = shape[1:3] == (None, None)
    shape = (*(asked[:2] if asked and is_free else _usual_size.read(model, file)), shape[3])
    if isinstance(model, keras.Function) and isinstance(model.output, dict):
        return model if model.input_shape[1:] == shape else graphs.resized(model, shape)
    return _from_backbone(model, shape)


def _from_backbone(backbone: keras.Model, shape: Sequence[int]) -> keras.Model:
    """A bare backbone is scaled and pooled as it is in training."""
    whole = assemble_encoder(backbone, [layers.Projector(())], shape)
    return keras.Model(whole.input, {"backbone": whole.output["backbone"]}, name="encoder")
