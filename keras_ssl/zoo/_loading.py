"""Finds out what kind of source a name is, and loads its model at the size that is asked for."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import keras

from keras_ssl._backend import backend, graphs, replicas
from keras_ssl._base import checks, fetching, file_kinds, model_file, run_folder, run_record
from keras_ssl._base.settings import DataConfig
from keras_ssl._migrations import models as older
from keras_ssl.backbones import internal as backbones
from keras_ssl.models.internal import Encoder
from keras_ssl.zoo import _files, _manifest, _networks, _registry, _runtimes
from keras_ssl.zoo._model import TrainedModel
from keras_ssl.zoo._registry import Source

_EXPECTED = "a run folder, a .keras file, a zoo name or a network such as hf://OWNER/MODEL"
_IN_A_FOLDER = (run_folder.ENCODER, run_folder.FITTED)


def load(
    name_or_path: Source, tap: str | None = None, *, input_shape: Sequence[int] | None = None
) -> keras.Model:
    """A trained encoder, from images on the 0-255 scale to its taps.

    Hashes are checked at every load, and no code is run from a file. Downloads are cached.

    Args:
        name_or_path: One of these:
            - A name from `list_models`, or a zoo folder.
            - A run folder, a folder from `fit`, or a `.keras` file of an encoder, a method or a
              backbone.
            - `"hf://OWNER/REPO"`, a zoo folder on Hugging Face.
            - `"https://...#sha256=HASH"`, a `.keras` file or a `manifest.json`.
            - A pretrained network that `kssl.backbones.pretrained` takes, such as
              `"dinov2-small"`. Its only pooled tap is `"backbone"`. It runs at the size that it
              was published with, and enlarges images of a smaller `input_shape` to that.
            - `"convnet"`, `"resnet18"`, `"resnet34"`, `"resnet50"` or `"vit"`, with a warning: it
              has random weights, the same each time, and is a baseline.
        tap: Return only this tap: `"backbone"` is before the projection head, and `"projection"`
            after it. The result can be the backbone of a method. `None` gives a dict of all
            but the grids, which are (rows, height, width, channels), of a transformer too:
            `"feature_map"` is the last one before pooling, and `"P3"` the one of stride 2³.
        input_shape: (height, width, channels), for a model of just that size. By default it takes
            any height and width if its layers can, and otherwise those that it was trained on.
            Features are best near that size.

    Example:

    >>> backbone = kssl.zoo.load("fashion-mnist-simclr-nonneg", tap="backbone")
    >>> backbone.predict(kssl.data.load().x_test[:4], verbose=0).shape
    (4, 512)
    """
    shape = None if input_shape is None else backbones.checked_shape(input_shape)
    model = load_model(name_or_path, shape=shape)
    network = tapped(model.layers() if shape else graphs.of_any_size(model.layers()), tap)
    replicas.set_synchronized(graphs.walk(network), backend.is_distributed())
    if not is_untrained(name_or_path):
        backbones.pretraining.declare(network)
    # On the first trained layer, it is also saved with any model that is cut from this one.
    encoder = model.replace(task=None)
    model_file.attach(next((x for x in network.layers if x.weights), network), encoder.description)
    return model_file.attach(network, model.description) if model.task and not tap else network


def load_model(
    source: Source,
    said: DataConfig | None = None,
    shape: Sequence[int] | None = None,
    revision: str | None = None,
) -> TrainedModel:
    """At `shape`, or else as it was trained, but for what the user `said` of its preprocessing."""
    said = said or DataConfig()
    size = checks.size("image_size", said.image_size) if said.image_size else None
    model = _open(source, shape, size, revision)
    how = model.preprocessing.overridden(said.replace(rules_off=[]))
    shape = tuple(shape or how.shape)
    how = how.replace(size=shape[:2], channels=shape[2])
    model = model.replace(network=_reshaped(model, shape), preprocessing=how)
    backbones.freeze_unsaved_weights(model.network)
    return model if said.pixel_range == "auto" else with_range(model, said.pixel_range)


def with_range(model: TrainedModel, ends: Sequence[float]) -> TrainedModel:
    """Behind a layer that spreads this range over 0-255."""
    if model.preprocessing.pixel_range:
        raise ValueError("This model has a pixel range of its own inside. Leave --pixel-range out.")
    scale = 255 / (ends[1] - ends[0])
    spread = keras.layers.Rescaling(scale, -ends[0] * scale, dtype="float32")
    how = model.preprocessing.replace(pixel_range=tuple(ends))
    return model.replace(network=graphs.with_first(model.layers(), spread), preprocessing=how)


def tapped(encoder: keras.Model, tap: str | None) -> keras.Model:
    if tap is None:
        return Encoder(encoder.input, encoder.output, name=encoder.name)
    if checks.choice("tap", tap, [*encoder.output, *backbones.MAPS]) not in encoder.output:
        encoder = backbones.with_map(encoder, tap)
    output = encoder.output[tap]
    if output.dtype != "float32":
        output = keras.layers.Activation("linear", dtype="float32", name=f"{tap}_tap")(output)
    return Encoder(encoder.input, output, name="pretrained_backbone")


def is_untrained(source: Source) -> bool:
    """Whether it names a network with random weights."""
    return source in _networks.UNTRAINED and _is_network(source)


def is_saved_encoder(name: object) -> bool:
    """Whether it names a run, a file or a zoo entry. Hugging Face holds other networks too."""
    if not isinstance(name, str):
        return False
    if backbones.catalog.pinned(name) and fetching.is_remote(name):
        return False
    if name.startswith(fetching.HUB) and "#" not in name:
        # KerasHub has a cache of its own.
        with contextlib.suppress(ConnectionError):
            return _is_entry_on_the_hub(name)
        return False
    if fetching.is_remote(name) or name.endswith(".keras") or _registry.find(name):
        return True
    return any(Path(name, x).expanduser().is_file() for x in (run_folder.CONFIG, *_IN_A_FOLDER))


@functools.cache
def _is_entry_on_the_hub(address: str) -> bool:
    try:
        return _registry.find(address) is not None
    except FileNotFoundError:
        return False


def _is_network(source: Source) -> bool:
    """A run or a zoo entry of the same name comes first."""
    if not _networks.is_name(source) or is_saved_encoder(source):
        return False
    try:
        is_known = not fetching.is_remote(source) or backbones.catalog.pinned(source)
        return bool(is_known or fetching.from_hub(f"{source}/config.json"))
    except (FileNotFoundError, ConnectionError):
        # The zoo then says what is wrong with the address, with or without KerasHub.
        return False


def _open(
    source: Source, shape: Sequence[int] | None, size: Sequence[int] | None, revision: str | None
) -> TrainedModel:
    """A model that is built anew takes `shape`, or `size` with its own channels."""
    is_remote = fetching.is_remote(source)
    name = fetching.without_secrets(str(source)) if is_remote else str(source)
    if _is_network(source):
        backbone, how = _networks.backbone(name, size, shape, revision)
        network = _files.with_taps(backbone, backbone.input_shape[1:])
        return TrainedModel(name, network, how, lambda: _networks.provenance(name, revision))
    source = f"{source}@{revision}" if revision else source
    path = Path(source).expanduser()
    if not (file := _remote_file(str(source)) if is_remote else _local_file(path)):
        entry = _registry.require(source, _EXPECTED)
        shape = (*size, entry.fields["input_shape"][2]) if size else shape
        return _files.of_entry(entry, shape).replace(name=name)
    model = _files.read(file, shape or size, lambda x: load_model(x).provenance())
    if file.name in run_folder.ALL and file.with_name(run_folder.CONFIG).is_file():
        data = DataConfig.of(older.recipe_of_run(path)) if path.is_dir() else None
        model = model.replace(files=[file.with_name(x) for x in run_folder.ALL], data=data)
    return model.replace(name=name)


def _remote_file(source: str) -> Path | None:
    if not urlsplit(source).path.endswith(".keras"):
        return None
    address, sha256 = fetching.split_hash(source)
    return fetching.fetch(address, sha256, fetching.cached(f"{sha256}.keras"))


def _local_file(path: Path) -> Path | None:
    """The network's file, unless this is a zoo entry."""
    if path.name == _manifest.MANIFEST or (path / _manifest.MANIFEST).is_file():
        return None
    if path.is_file() and path.suffix not in (".keras", *_runtimes.ENDINGS):
        kind = file_kinds.describe_file(path)
        raise ValueError(f"Expected {_EXPECTED}. Received {path}, which is {kind}.")
    file = next(filter(Path.is_file, [path, *(path / name for name in _IN_A_FOLDER)]), None)
    if file is None and (path / run_folder.CONFIG).is_file():
        raise run_record.unfinished(path)
    return file


def _reshaped(model: TrainedModel, shape: Sequence[int]) -> keras.Model:
    own, is_traced = model.network.input_shape[1:], isinstance(model.network, _runtimes.Runtime)
    if shape == own or (is_traced and None in own):
        return model.network
    try:
        return graphs.copy(graphs.resized(model.layers(), shape))
    except Exception as error:  # Each backend has errors of its own for a wrong shape.
        raise ValueError(
            f"{model.name} takes images of shape {own}, and cannot take {shape}. Bring the images "
            "to its shape, or leave the size out."
        ) from error
