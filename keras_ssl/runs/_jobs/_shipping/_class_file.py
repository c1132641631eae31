"""`NAME.classes.json`, which lies beside a classifier and names its outputs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import checks, writing
from keras_ssl._recipes.top_level import Options
from keras_ssl.backbones.internal import INTERPOLATIONS
from keras_ssl.data.internal import RULES, DataConfig, Preprocessing
from keras_ssl.zoo.internal import rendering_of

_ENDING = ".classes.json"
_MODELS = (".keras", ".onnx", ".tflite")


@dataclasses.dataclass(frozen=True)
class Classes:
    names: Sequence[str]
    # None of these is in files of the first release.
    rendering: Preprocessing = dataclasses.field(default_factory=Preprocessing)
    origin: DataConfig | None = None
    # Whether it was cross-validated, and then learned from every labelled image of its origin.
    has_learned_all: bool = False


def describe(model: keras.Model, names: Sequence[str], origin: DataConfig | None) -> Classes:
    """Classes without names are called by their numbers."""
    count = keras.tree.flatten(model.output)[0].shape[1]
    names = names[:count] or [str(number) for number in range(count)]
    return Classes(names, rendering_of(model), origin)


def beside(model: Path) -> Path:
    return model.with_name((model.stem if model.suffix in _MODELS else model.name) + _ENDING)


def read(model: Path) -> Classes | None:
    if not (file := beside(model)).is_file():
        return None
    content = writing.read_json(file)
    try:
        # The keys about the data are those of a recipe.
        options = Options.of({k: v for k, v in content.items() if k in Options.names()})
        if not _is_list_of(content.get("classes"), str):
            raise ValueError('"classes" must be a list of names.')
        interpolation = content.get("interpolation")
        checks.choice("interpolation", interpolation or "bilinear", INTERPOLATIONS)
    except ValueError as error:
        raise ValueError(f"{file} is damaged. {error}") from None
    rendering = dataclasses.replace(
        Preprocessing.asked(options.image_size, None, options.framing.replace("auto", "centre")),
        interpolation=interpolation,
        white=options.white if "white" in content else None,
        rules=1 if content.get("pixel_rules") == 1 else RULES,
    )
    origin = DataConfig.of(options.table()) if "data" in content else None
    return Classes(content["classes"], rendering, origin, content.get("has_learned_all") is True)


def write(model: Path, classes: Classes) -> None:
    rendering = classes.rendering
    content: dict[str, Any] = {"classes": list(classes.names), **of_rendering(rendering)}
    if rendering.size is not None:
        content["image_size"] = list(rendering.size)
    if rendering.interpolation is not None:
        content["interpolation"] = rendering.interpolation
    if rendering.rules != RULES:
        content["pixel_rules"] = rendering.rules
    if (origin := classes.origin) is not None:
        content |= {"data": origin.data, **origin.table()}
        content["has_learned_all"] = classes.has_learned_all
    writing.write_json(beside(model), content)


def of_rendering(rendering: Preprocessing) -> dict[str, Any]:
    """Its framing and its white, where they are not the usual ones."""
    found = {"framing": rendering.framing, "white": rendering.white}
    return {key: value for key, value in found.items() if value not in (None, "centre")}


def needs_writing(model: Path, classes: Classes, rendering: Preprocessing, overwrite: bool) -> bool:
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
    if (theirs := of_rendering(present.rendering)) != (ours := of_rendering(rendering)):
        raise FileExistsError(
            f"{file} says how {others[0]} reads its images ({theirs or 'the defaults'}), and this "
            f"classifier reads them otherwise ({ours or 'the defaults'}). Choose another name."
        )
    # Only a Keras file is exported again, and so needs its own data on record.
    return model.suffix == ".keras"


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)
