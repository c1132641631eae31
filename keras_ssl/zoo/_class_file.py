"""`NAME.classes.json`, which lies beside a classifier and describes it to any program.

Files that differ only in their ending share one. It also holds the provenance of a traced file,
which would outweigh a small network.
"""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_ssl._base import writing
from keras_ssl._base.settings import OF_PREPROCESSING, DataConfig, Table
from keras_ssl._migrations import models as older
from keras_ssl.data.internal import Preprocessing, digest
from keras_ssl.zoo._model import TrainedModel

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
        Preprocessing.from_table(content), DataConfig.of(content)
    except ValueError as error:
        raise ValueError(f"{file} is damaged. {error}") from None
    return older.class_file(content)


def data_of(model: Path, content: Table) -> DataConfig | None:
    if "data" not in content:
        return None
    found: Table = {key: content.get(key) for key in _OF_DATA}
    for key in ("data", "labels"):
        if found[key] and not found[key].startswith("tfds:"):
            found[key] = os.path.normpath(model.resolve().parent / found[key])
    return DataConfig.of(found)


def for_traced_file(model: TrainedModel) -> Table:
    """The description for its own metadata, with only the mark of a provenance that is large."""
    found, provenance = model.description(), model.provenance()
    small = dataclasses.replace(provenance, unlabelled=provenance.unlabelled[:0])
    found["provenance"] = _mark(found["provenance"]) if len(provenance.learned) else small.table()
    return found


def _mark(provenance: Mapping[str, Any]) -> str:
    return digest(json.dumps(provenance)).hex()


def check_free(path: Path, model: TrainedModel, overwrite: bool) -> None:
    """No classifier may change the meaning of another that shares its name."""
    if not (others := _sharing(path)) or not (present := read(path)):
        writing.check_free(beside(path), overwrite)
        return
    ours, file = _public(model), beside(path)
    if present["classes"] != ours["classes"]:
        raise FileExistsError(
            f"{file} names the classes of {others[0]}, and this classifier has others. Choose "
            "another name."
        )
    keys = "image_size", "interpolation", "framing", "crop_fraction", "white", "rules_off"
    if odd := [key for key in keys if present.get(key) != ours.get(key)]:
        raise FileExistsError(
            f"{file} says how {others[0]} reads its images, and this classifier has another "
            f"{' and '.join(odd)}. Choose another name."
        )


def write(path: Path, model: TrainedModel) -> None:
    content = {**(read(path) if _sharing(path) else {}), **_public(model)}
    if path.suffix != ".keras":
        provenance = model.provenance().table()
        content["provenance"] = {**content.get("provenance", {}), _mark(provenance): provenance}
    elif model.data is not None:
        content |= _relative(model.data, path.resolve().parent)
    writing.write_json(beside(path), content)


def _public(model: TrainedModel) -> Table:
    assert model.task is not None
    return {"classes": list(model.task.table()["classes"]), **model.preprocessing.table()}


def _sharing(path: Path) -> list[Path]:
    stem = beside(path).name.removesuffix(_ENDING)
    others = (path.with_name(stem + ending) for ending in _MODELS)
    return [other for other in others if other != path and other.exists()]


def _relative(config: DataConfig, folder: Path) -> Table:
    """For `export --quantize`. The way to data that is far off would spell out the user's disk."""
    found: Table = {"data": None, **{k: v for k, v in config.changes().items() if k in _OF_DATA}}
    for key in ("data", "labels"):
        if found.get(key) and (path := Path(found[key])).is_absolute():
            near = [x for x in path.resolve().parents if folder.is_relative_to(x)]
            if not near or len(near[0].parts) < 3:
                return {}
            found[key] = Path(os.path.relpath(path.resolve(), folder)).as_posix()
    return found
