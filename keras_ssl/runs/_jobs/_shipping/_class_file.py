"""`NAME.classes.json`, which lies beside a classifier and names its outputs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import writing
from keras_ssl.backbones.internal import INTERPOLATIONS, interpolation_of

_ENDING = ".classes.json"
_MODELS = (".keras", ".onnx", ".tflite")


@dataclasses.dataclass(frozen=True)
class Origin:
    """The images that a model learned from, and their labels. No `data` is the bundled sample."""

    data: str | None
    labels: str | None = None
    group_column: str | None = None


@dataclasses.dataclass(frozen=True)
class Classes:
    names: Sequence[str]
    # None of these is in files of the first release.
    image_size: Sequence[int] | None = None
    interpolation: str | None = None
    origin: Origin | None = None
    # Whether it was cross-validated, and then learned from every labelled image of its origin.
    has_learned_all: bool = False


def describe(model: keras.Model, names: Sequence[str], origin: Origin | None) -> Classes:
    """Classes without names are called by their numbers."""
    count = keras.tree.flatten(model.output)[0].shape[1]
    names = names[:count] or [str(number) for number in range(count)]
    return Classes(names, model.input_shape[1:3], interpolation_of(model), origin)


def beside(model: Path) -> Path:
    return model.with_name((model.stem if model.suffix in _MODELS else model.name) + _ENDING)


def read(model: Path) -> Classes | None:
    if not (file := beside(model)).is_file():
        return None
    content = writing.read_json(file)
    names, size = content.get("classes"), content.get("image_size")
    where = [content.get(field.name) for field in dataclasses.fields(Origin)]
    if not (
        _is_list_of(names, str)
        and (size is None or (_is_list_of(size, int) and len(size) == 2))
        and content.get("interpolation") in (None, *INTERPOLATIONS)
        and all(isinstance(each, str | None) for each in where)
    ):
        raise ValueError(
            f'{file} is damaged. Expected "classes", a list of names, and optionally '
            '"image_size", two numbers, an "interpolation", and the paths "data" and "labels".'
        )
    origin = Origin(*where) if "data" in content else None
    has_learned_all = content.get("has_learned_all") is True
    return Classes(content["classes"], size, content.get("interpolation"), origin, has_learned_all)


def write(model: Path, classes: Classes) -> None:
    content: dict[str, Any] = {"classes": list(classes.names)}
    if classes.image_size is not None:
        content["image_size"] = list(classes.image_size)
    if classes.interpolation is not None:
        content["interpolation"] = classes.interpolation
    if classes.origin is not None:
        content |= dataclasses.asdict(classes.origin) | {"has_learned_all": classes.has_learned_all}
    writing.write_json(beside(model), content)


def needs_writing(model: Path, classes: Classes, overwrite: bool) -> bool:
    """Files that differ only in their ending share their names, which must then suit them all."""
    file = beside(model)
    others = [file.with_name(file.name.removesuffix(_ENDING) + ending) for ending in _MODELS]
    others = [other for other in others if other != model and other.exists()]
    if not others or (present := read(model)) is None:
        writing.check_free(file, overwrite)
        return True
    if list(present.names) != list(classes.names):
        raise FileExistsError(
            f"{file} names the classes of {others[0]}, and this classifier has others. Choose "
            "another name."
        )
    # Only a Keras file is exported again, and so needs its own data on record.
    return model.suffix == ".keras"


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)
