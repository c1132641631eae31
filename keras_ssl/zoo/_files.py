"""Makes a trained model of a network and the description in its file."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl import layers, models
from keras_ssl._backend import graphs
from keras_ssl._migrations import models as older
from keras_ssl.backbones.internal import (
    PRETRAINED_SIDE,
)
from keras_ssl.data.internal import Preprocessing, Provenance
from keras_ssl.models.internal import assemble_encoder
from keras_ssl.transfer.internal import TASKS
from keras_ssl.zoo import (
    _class_file,
    _runtimes,
)
from keras_ssl.zoo._model import TrainedModel


def from_file(
    file: Path,
    network: keras.Model,
    descriptions: Mapping[str, Any],
    is_ours: bool = False,
    asked: Sequence[int] | None = None,
    provenance_of: Callable[[str], Provenance] = lambda _: Provenance(),
) -> TrainedModel:
    network = network.encoder if isinstance(network, models.Method) else network
    shape = getattr(network, "input_shape", ())
    if not isinstance(shape, tuple) or len(shape) != 4 or shape[3] is None:
        raise ValueError(f"{file} is not a model of images, (batch, height, width, channels).")
    beside = _class_file.read(file)
    model = TrainedModel("", network, Preprocessing(), files=[file])
    model = model.replace(data=_class_file.data_of(file, beside))
    if descriptions:
        model = described(model, descriptions, file, beside)
    elif beside and (found := older.classifier(network, beside, model.data)):
        model = model.replace(
            task=found[0], preprocessing=found[1], provenance=functools.cache(found[2])
        )
    else:
        model = model.replace(preprocessing=older.preprocessing(network, file, is_ours))
    size = _size(shape[1:3], asked or model.preprocessing.size, file)
    how = model.preprocessing.replace(size=size, channels=shape[3])
    if not (descriptions or model.task):
        earlier = functools.partial(older.provenance, file, how, provenance_of)
        model = model.replace(provenance=functools.cache(earlier))
    if not isinstance(network, _runtimes.Runtime):
        network = _with_taps(network, how.shape)
    model = model.replace(network=network, preprocessing=how, data=model.task and model.data)
    if model.task and beside:
        _check_classes(model, beside, file)
    return model


def described(
    model: TrainedModel, descriptions: Mapping[str, Any], file: Path, beside: Mapping[str, Any] = {}
) -> TrainedModel:
    """A model that holds others has the preprocessing of the outermost, and the past of all."""
    try:
        tables = [x["preprocessing"] for x in descriptions.values() if "preprocessing" in x]
        how = Preprocessing.from_table(tables[0] if tables else {})
        found = provenance_in(descriptions, beside.get("provenance", {}))
        own = descriptions.get("", {})
        settings = dict(own.get("task", {}))
        task = TASKS[settings.pop("name")](**settings) if settings else None
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The description in {file} is damaged: {error}") from error
    tap = own.get("tap", "backbone")
    return model.replace(preprocessing=how, provenance=lambda: found, task=task, tap=tap)


def provenance_in(descriptions: Mapping[str, Any], beside: Mapping[str, Any] = {}) -> Provenance:
    """A traced file holds only the mark of a provenance that lies `beside` it."""
    found = Provenance()
    for table in (x["provenance"] for x in descriptions.values() if "provenance" in x):
        table = beside.get(table) if isinstance(table, str) else table
        found |= Provenance(is_complete=False) if table is None else Provenance.from_table(table)
    return found


def _check_classes(model: TrainedModel, beside: Mapping[str, Any], file: Path) -> None:
    assert model.task is not None
    count, own = model.network.output[model.prediction].shape[-1], model.task.table()["classes"]
    if list(own) != beside["classes"] or count not in (None, len(own)):
        raise ValueError(
            f"{_class_file.beside(file)} names {len(beside['classes'])} classes that are not the "
            f"{count} of {file}. Expected the names that were written with it."
        )


def _size(own: Sequence[int | None], usual: Sequence[int] | None, file: Path) -> tuple[int, int]:
    height, width = (x or y for x, y in zip(own, usual or (None, None), strict=False))
    if height and width:
        return height, width
    height, width = height or PRETRAINED_SIDE, width or PRETRAINED_SIDE
    warnings.warn(
        f"{file} does not say which size of image it was trained on, so {height}x{width} is "
        "assumed. For another size, save it with a `keras.Input` of that size.",
        stacklevel=1,
    )
    return height, width


def _with_taps(network: keras.Model, shape: Sequence[int]) -> keras.Model:
    if isinstance(network, keras.Function) and isinstance(network.output, dict):
        return network if network.input_shape[1:] == shape else graphs.resized(network, shape)
    return from_backbone(network, shape)


def from_backbone(backbone: keras.Model, shape: Sequence[int]) -> keras.Model:
    """A bare backbone is scaled and pooled as it is in training."""
    whole = assemble_encoder(backbone, [layers.Projector(())], shape)
    return keras.Model(whole.input, {"backbone": whole.output["backbone"]}, name="encoder")
