"""`NAME.classes.json`, which lies beside a classifier and describes it to any program.

Classifiers whose names differ only in their ending share one.
"""

import dataclasses
import json
import os
from pathlib import Path

from keras_ssl._base import writing
from keras_ssl._base.settings import (
    OF_PREPROCESSING,
    TFDS_PREFIX,
    DataConfig,
    Table,
    each_source,
    sources,
)
from keras_ssl._migrations import models as older
from keras_ssl.data.internal import Preprocessing, Provenance, digest
from keras_ssl.zoo._model import TrainedModel

# What a traced file holds in place of a provenance that is in the class file.
MARK = "provenance_hash"
# The record of more learned images would outweigh a small network. It takes 240 bytes for each.
_MOST_INSIDE = 1000
_ENDING = ".classes.json"
_MODELS = (".keras", ".onnx", ".tflite")
_OF_DATA = DataConfig.settings().keys() - {*OF_PREPROCESSING, "rules_off"}


def beside(model: Path) -> Path:
    return model.with_name((model.stem if model.suffix in _MODELS else model.name) + _ENDING)


def read(model: Path) -> Table:
    """It is empty if there is none."""
    if not (file := beside(model)).is_file():
        return {}
    content = writing.read_json(file)
    try:
        names = content.get("classes")
        if not (isinstance(names, list) and names and all(isinstance(x, str) for x in names)):
            raise ValueError('"classes" must be a list of names.')
        Preprocessing.from_table(content)
    except ValueError as error:
        raise ValueError(f"{file} is damaged. {error}") from None
    return older.class_file(content)


def check_classes(file: Path, content: Table, model: TrainedModel) -> None:
    names, count = content["classes"], model.network.output[model.prediction].shape[-1]
    if names != _classes(model) or count not in (None, len(names)):
        raise ValueError(
            f"{file} has {count} classes, and {beside(file)} names {len(names)} others. Expected "
            "the names that were written with it."
        )


def data_of(model: Path, content: Table) -> DataConfig | None:
    if "data" not in content:
        return None
    found: Table = {key: content.get(key) for key in _OF_DATA}

    def place(way: str) -> str:
        return (
            way if way.startswith(TFDS_PREFIX) else os.path.normpath(model.resolve().parent / way)
        )

    found |= {key: each_source(place, found[key]) for key in ("data", "labels")}
    return DataConfig.of(found)


def provenance(model: Path, content: Table, mark: str) -> Provenance:
    if mark not in content.get("provenances", {}):
        raise ValueError(
            f"There is no honest score: {model} is too small to record all the images that it "
            "learned from. Give the model that it was exported from, or keep a classifier's "
            f"{beside(model).name} beside it."
        )
    return Provenance.from_table(content["provenances"][mark])


def for_traced_file(model: TrainedModel) -> tuple[Table, Table]:
    """The description for its own metadata, and what is too large for that, by its hash."""
    whole = model.provenance()
    barring = dataclasses.replace(whole, unlabelled=whole.unlabelled[:0])
    found = model.replace(provenance=lambda: barring).description()
    # With all of them, a network of under a million weights would not fit into 1 MB.
    is_tiny = model.task is not None and model.network.count_params() < 10**6
    if len(whole.learned) <= _MOST_INSIDE // (1 + is_tiny):
        return found, {}
    mark = digest(json.dumps(table := found.pop("provenance"))).hex()
    return {**found, MARK: mark}, {mark: table}


def check_free(path: Path, model: TrainedModel, overwrite: bool) -> None:
    """No classifier may change the meaning of another that shares its name."""
    if not (others := _sharing(path)) or not (present := read(path)):
        writing.check_free(beside(path), overwrite)
        return
    if present["classes"] != _classes(model):
        raise FileExistsError(
            f"{beside(path)} names the classes of {others[0]}, and this classifier has others. "
            "Choose another name."
        )
    ours = model.preprocessing.table()
    theirs = {"image_size": ours["image_size"], **present}
    keys = "image_size", "interpolation", "framing", "crop_fraction", "white", "rules_off"
    if odd := [key for key in keys if theirs.get(key) != ours.get(key)]:
        raise FileExistsError(
            f"{beside(path)} says how {others[0]} reads its images, and this classifier has "
            f"another {' and '.join(odd)}. Choose another name."
        )


def write(path: Path, model: TrainedModel, provenances: Table | None = None) -> None:
    """What the file holds for other classifiers of this name is kept."""
    content = read(path) if _sharing(path) else {}
    if path.suffix == ".keras":
        content = {key: x for key, x in content.items() if key not in _OF_DATA}
        content |= {} if model.data is None else _relative(model.data, path.resolve().parent)
    if provenances:
        content["provenances"] = content.get("provenances", {}) | provenances
    own = {"classes": _classes(model), **model.preprocessing.table()}
    sources = [*content.get("sources", ()), *model.provenance().sources]
    own["sources"] = [x for place, x in enumerate(sources) if x not in sources[:place]]
    writing.write_json(beside(path), content | own)


def _classes(model: TrainedModel) -> list[str]:
    assert model.task is not None
    return list(model.task.classes)


def _sharing(path: Path) -> list[Path]:
    stem = beside(path).name.removesuffix(_ENDING)
    others = [path.with_name(stem + ending) for ending in _MODELS]
    others += [x.parent for x in path.with_name(stem).glob("saved_model.pb")]
    return [other for other in others if other != path and other.exists()]


def _relative(config: DataConfig, folder: Path) -> Table:
    """For `export --quantize`. It is empty if the data is far off."""
    found: Table = {"data": None, **{k: v for k, v in config.changes().items() if k in _OF_DATA}}

    def way(name: str) -> str | None:
        return writing.way_to(Path(name), folder) if Path(name).is_absolute() else name

    ways = {key: each_source(way, found[key]) for key in ("data", "labels") if found.get(key)}
    return found | ways if all(x and None not in sources(x) for x in ways.values()) else {}
