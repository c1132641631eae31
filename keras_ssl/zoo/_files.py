"""Reads a trained model from its files: a network with its description, or a zoo entry."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import keras

from keras_ssl import layers, models
from keras_ssl._backend import graphs
from keras_ssl._base import fetching, model_file, notes
from keras_ssl._base.settings import Table
from keras_ssl._migrations import models as older
from keras_ssl.backbones.internal import PRETRAINED_SIDE, pretrained_at
from keras_ssl.data.internal import Preprocessing, Provenance
from keras_ssl.models.internal import assemble_encoder, concept_head, heads_of, with_concepts
from keras_ssl.transfer.internal import TASKS
from keras_ssl.zoo import _archive, _class_file, _manifest, _runtimes
from keras_ssl.zoo._model import TrainedModel


def read(
    file: Path,
    size: Sequence[int] | None = None,
    provenance_of: Callable[[str], Provenance] = lambda _: Provenance(),
) -> TrainedModel:
    """A network that takes any size gets `size`, or else the one that it was trained on."""
    network, descriptions = _opened(file)
    shape = getattr(network, "input_shape", ())
    if not isinstance(shape, tuple) or len(shape) != 4 or shape[3] is None:
        raise ValueError(f"{file} is not a model of images, (batch, height, width, channels).")
    beside = _class_file.read(file)
    data = _class_file.data_of(file, beside)
    if descriptions:
        facts = _facts(descriptions, file, beside)
    else:
        facts = older.facts(network, file, beside, data, provenance_of)
    model = TrainedModel(file.name, network, files=[file], **facts)
    size = _size(shape[1:3], size or model.preprocessing.size, file)
    how = model.preprocessing.replace(size=size, channels=shape[3])
    if model.task and model.task.is_dense and not isinstance(network.output, dict):
        # Its maps are not to be pooled.
        network = keras.Model(network.input, {"backbone": network.output}, name=network.name)
    model = model.replace(network=with_taps(network, how.shape), preprocessing=how)
    if model.task is None or not beside:
        return model
    _class_file.check_classes(file, beside, model)
    return model.replace(data=data)


def of_entry(entry: _manifest.Manifest, shape: Sequence[int] | None = None) -> TrainedModel:
    """The backbone of an entry that holds only a head is built anew, and so can take `shape`."""
    fields, file = entry.fields, entry.weights()
    if preset := fields.get("backbone"):
        (head, descriptions), shape = _opened(file), shape or fields["input_shape"]
        base = pretrained_at(entry.backbone(), shape, None, preset.get("interpolation"))
        if concepts := concept_head(head):
            network = with_concepts(with_taps(base, shape), concepts)
        else:
            network = assemble_encoder(base, heads_of(head), shape)
        model = TrainedModel(file.name, network, **_facts(descriptions, file, {}))
    else:
        model, shape = read(file), fields["input_shape"]
    if (found := signature(model.network)) != (expected := (list(shape), fields["taps"])):
        raise ValueError(
            f"{file} has the input shape and the taps {found}, and its manifest expects "
            f"{expected}. Write the folder again with `keras-ssl zoo add`."
        )
    # The weights of a published name never change, so its manifest has the last word.
    table = fields.get("preprocessing")
    how = Preprocessing.from_table(table) if table else model.preprocessing
    return model.replace(
        name=fields["name"],
        preprocessing=how.replace(size=tuple(shape[:2]), channels=shape[2]),
        provenance=lambda: model.provenance() | entry.provenance(),
        files=[*file.parent.iterdir()] if isinstance(entry.place, Path) else [file],
    )


def signature(encoder: keras.Model) -> tuple[list[int], dict[str, int]]:
    return list(encoder.input_shape[1:]), {tap: x.shape[-1] for tap, x in encoder.output.items()}


def with_taps(network: keras.Model, shape: Sequence[int]) -> keras.Model:
    """A bare backbone is scaled and pooled as it is in training."""
    if isinstance(network, _runtimes.Runtime):
        return network
    if isinstance(network, keras.Function) and isinstance(network.output, dict):
        return network if network.input_shape[1:] == shape else graphs.resized(network, shape)
    whole = assemble_encoder(network, [layers.Projector(())], shape)
    return keras.Model(whole.input, {"backbone": whole.output["backbone"]}, name="encoder")


def provenance_in(descriptions: Table) -> Provenance:
    """A model that holds others has the past of all."""
    tables = [x["provenance"] for x in descriptions.values() if "provenance" in x]
    return functools.reduce(Provenance.__or__, map(Provenance.from_table, tables), Provenance())


def _opened(file: Path) -> tuple[keras.Model, Table]:
    """The network, and the descriptions in the file."""
    if file.suffix in _runtimes.ENDINGS:
        runtime = _runtimes.read(file)
        return runtime, runtime.descriptions(file)
    with fetching.forgetting_on_failure(file):
        network, descriptions = _archive.read(file), model_file.read(file)
    return network.encoder if isinstance(network, models.Method) else network, descriptions


def _facts(descriptions: Table, file: Path, beside: Table) -> Table:
    """The fields of a `TrainedModel`. Of nested models, the outermost gives the preprocessing."""
    own = descriptions.get("", {})
    facts: Table = {}
    try:
        tables = [x["preprocessing"] for x in descriptions.values() if "preprocessing" in x]
        facts["preprocessing"] = Preprocessing.from_table(tables[0] if tables else {})
        if settings := dict(own.get("task", {})):
            facts |= {"task": TASKS[settings.pop("name")](**settings), "tap": own["tap"]}
        provenance = provenance_in(descriptions)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The description in {file} is damaged: {error}") from error
    if mark := own.get(_class_file.MARK):
        return {**facts, "provenance": lambda: _class_file.provenance(file, beside, mark)}
    return {**facts, "provenance": lambda: provenance}


def _size(own: Sequence[int | None], usual: Sequence[int] | None, file: Path) -> tuple[int, int]:
    height, width = (x or y for x, y in zip(own, usual or (None, None), strict=False))
    if height and width:
        return height, width
    height, width = height or PRETRAINED_SIDE, width or PRETRAINED_SIDE
    notes.warn(
        f"{file} does not say which size of image it was trained on, so {height}x{width} is "
        "assumed. For another size, save it with a `keras.Input` of that size."
    )
    return height, width
