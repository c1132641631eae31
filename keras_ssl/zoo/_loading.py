"""Loads an encoder from wherever it is."""

import contextlib
import functools
import tomllib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import keras

from keras_ssl._backend import graphs
from keras_ssl._base import checks, extras, file_kinds, model_file, run_folder, run_record
from keras_ssl._base.settings import DataConfig
from keras_ssl._migrations import models as older
from keras_ssl._migrations import recipes as older_recipes
from keras_ssl.backbones.internal import (
    FEATURE_MAP,
    checked_shape,
    freeze_unsaved_weights,
    pretrained_at,
    pretraining,
    with_feature_map,
)
from keras_ssl.data.internal import Preprocessing, Provenance
from keras_ssl.models.internal import Encoder, assemble_encoder, heads_of
from keras_ssl.zoo import (
    _archive,
    _fetching,
    _files,
    _manifest,
    _networks,
    _registry,
    _runtimes,
)
from keras_ssl.zoo._model import TrainedModel
from keras_ssl.zoo._registry import Source

_EXPECTED = "a run folder, a .keras file, a zoo name or a network such as hf://OWNER/MODEL"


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
    shape = None if input_shape is None else checked_shape(input_shape)
    model = load_model(name_or_path, shape=shape)
    network = tapped(model.layers() if shape else graphs.of_any_size(model.layers()), tap)
    if not is_untrained(name_or_path):
        pretraining.declare(network)
    return model_file.attach(network, (model.replace(task=None) if tap else model).description)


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
    network, how = model.network, model.preprocessing.overridden(said.replace(rules_off=[]))
    shape = tuple(shape or how.shape)
    if not isinstance(network, _runtimes.Runtime):
        network = _reshaped(network, shape, source)
        freeze_unsaved_weights(network)
    elif None not in network.input_shape[1:] and shape != network.input_shape[1:]:
        own = "{}x{}".format(*network.input_shape[1:3])
        raise ValueError(f"{source} takes only images of {own}. Leave --image-size out.")
    model = model.replace(
        network=network, preprocessing=how.replace(size=shape[:2], channels=shape[2])
    )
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
    if checks.choice("tap", tap, [*encoder.output, FEATURE_MAP]) not in encoder.output:
        encoder = with_feature_map(encoder)
    output = encoder.output[tap]
    if output.dtype != "float32":
        output = keras.layers.Activation("linear", dtype="float32", name=f"{tap}_tap")(output)
    return Encoder(encoder.input, output, name="pretrained_backbone")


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
    names = run_folder.CONFIG, run_folder.FITTED
    return (
        any(Path(name, x).expanduser().is_file() for x in names) or _registry.find(name) is not None
    )


def from_manifest(manifest: _manifest.Manifest, shape: Sequence[int] | None = None) -> TrainedModel:
    """`shape` is for a backbone that is built anew, at any size."""
    fields, file = manifest.fields, manifest.weights()
    with _fetching.forgetting_on_failure(file):
        network, descriptions = _archive.read(file), model_file.read(file)
    if fields.get("backbone"):
        extras.require("keras_hub", "hub")
        shape, how = shape or fields["input_shape"], older.of_head(fields)
        interpolation = fields["backbone"].get("interpolation")
        backbone = pretrained_at(f"hub:{manifest.backbone()}", shape, None, interpolation)
        network = assemble_encoder(backbone, heads_of(network), shape)
        model = _files.described(TrainedModel("", network, how), descriptions, file)
    else:
        model, shape = _files.from_file(file, network, descriptions, True), fields["input_shape"]
    if (found := signature(model.network)) != (expected := (list(shape), fields["taps"])):
        raise ValueError(
            f"{file} has the input shape and the taps {found}, and its manifest expects "
            f"{expected}. Write the folder again with `keras-ssl zoo add`."
        )
    # The bundled entries' files can never change, so their manifests describe them.
    own = fields.get("preprocessing")
    how = Preprocessing.from_table(own) if own else model.preprocessing
    source = {
        "name": fields["name"],
        "revision": fields["weights"]["sha256"],
        "license": fields["license"],
    }

    def provenance() -> Provenance:
        is_described = descriptions or own
        found = model.provenance() if is_described else older.provenance_of_entry(manifest.place)
        return found | Provenance(sources=(source,))

    return model.replace(
        name=fields["name"],
        preprocessing=how.replace(size=tuple(shape[:2]), channels=shape[2]),
        provenance=functools.cache(provenance),
        files=[*file.parent.iterdir()] if isinstance(manifest.place, Path) else [file],
    )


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


def _open(
    source: Source, shape: Sequence[int] | None, size: Sequence[int] | None, revision: str | None
) -> TrainedModel:
    """A model that is built anew takes `shape`, or `size` with its own channels."""
    name = _fetching.without_secrets(str(source)) if _fetching.is_remote(source) else str(source)
    if _is_network(source):
        backbone, how = _networks.backbone(name, size, shape, revision)
        network = _files.from_backbone(backbone, backbone.input_shape[1:])
        return TrainedModel(
            name, network, how, functools.partial(_networks.provenance, name, revision)
        )
    source = f"{source}@{revision}" if revision else source
    path = Path(source).expanduser()
    file = _remote_file(str(source)) if _fetching.is_remote(source) else _local_file(path)
    if file is None:
        manifest = _registry.require(source, _EXPECTED)
        channels = manifest.fields["input_shape"][2]
        return from_manifest(manifest, (*size, channels) if size else shape).replace(name=name)
    with _fetching.forgetting_on_failure(file):
        if file.suffix in _runtimes.OPENERS:
            network = _runtimes.read(file)
            descriptions = network.descriptions(file)
        else:
            network, descriptions = _archive.read(file), model_file.read(file)
        model = _files.from_file(
            file, network, descriptions, False, shape or size, lambda x: load_model(x).provenance()
        ).replace(name=name)
    if (
        not (config := file.with_name(run_folder.CONFIG)).is_file()
        or file.name not in run_folder.ALL
    ):
        return model
    files = [file.with_name(each) for each in run_folder.ALL]
    return model.replace(files=files, data=_data_of_run(config) if path.is_dir() else None)


def _data_of_run(config: Path) -> DataConfig:
    try:
        recipe = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{config} is not valid TOML: {error}") from error
    return DataConfig.of(older_recipes.for_its_run(recipe))


def _remote_file(source: str) -> Path | None:
    if not urlsplit(source).path.endswith(".keras"):
        return None
    address, sha256 = _fetching.split_hash(source)
    return _fetching.fetch(address, sha256, _fetching.cached(f"{sha256}.keras"))


def _local_file(path: Path) -> Path | None:
    if path.name == _manifest.MANIFEST or (path / _manifest.MANIFEST).is_file():
        return None
    if path.is_file():
        if path.suffix not in (".keras", *_runtimes.OPENERS):
            kind = file_kinds.describe_file(path)
            raise ValueError(f"Expected {_EXPECTED}. Received {path}, which is {kind}.")
        return path
    for file in (path / run_folder.ENCODER, path / run_folder.FITTED):
        if file.is_file():
            return file
    if (path / run_folder.CONFIG).is_file():
        raise run_record.unfinished(path)
    return None
