"""Models that hold no description. Some of it was in the names of their layers."""

import contextlib
import json
import re
import tomllib
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._base import run_folder
from keras_ssl._base.rules import OF_PIXELS
from keras_ssl._base.settings import DataConfig, Table
from keras_ssl._migrations import recipes, runs
from keras_ssl.data.internal import Preprocessing, Provenance, open_dataset
from keras_ssl.transfer import Classify, Task

_READS = re.compile(r"reads_(centre|whole)_white_(none|auto|\d[\d.]*(?:e-?\d+)?)_rules_([12])")
_SCALING = re.compile(r"scaling_after_(nearest|bilinear|bicubic|lanczos3)")
_OF_FORMAT_1 = "stretched_backbone"
_RANGES = ("rescaled_backbone", "pixel_range", _OF_FORMAT_1)


def preprocessing(network: keras.Model, file: Path, is_ours: bool) -> Preprocessing:
    """A network that we did not make has today's defaults."""
    layers = graphs.walk(network)
    names = [layer.name for layer in layers]
    if not (is_ours or any(name.endswith("_tap") for name in names)):
        return Preprocessing()
    found = _of_format(1, max_value="auto") if _OF_FORMAT_1 in names else _of_format(2)
    # The outermost comes first.
    if reads := next(filter(None, map(_READS.fullmatch, names)), None):
        white = float(reads[2]) if reads[2][0].isdigit() else {"auto": "auto"}.get(reads[2])
        found = _of_format(int(reads[3]), framing=reads[1], max_value=white)
    if scaling := next(filter(None, map(_SCALING.fullmatch, names)), None):
        found = found.replace(interpolation=scaling[1])
    if part := next((layer for layer in layers if layer.name in _RANGES), None):
        inside = getattr(part, "layers", [part])
        layer = next(x for x in inside if isinstance(x, keras.layers.Rescaling))
        found = found.replace(pixel_range=tuple((x - layer.offset) / layer.scale for x in (0, 255)))
    return _as_its_run_read(found.replace(size=_usual_size(network, file)), file)


def _of_format(format: int, **fields: object) -> Preprocessing:
    rules_off = OF_PIXELS.intersection(recipes.RULES_OFF[format])
    return Preprocessing(framing="centre", rules_off=rules_off).replace(**fields)


def _usual_size(network: keras.Model, file: Path) -> tuple[int, ...] | None:
    """Of a network that takes any size."""
    if None not in network.input_shape[1:3]:
        return None
    if found := re.fullmatch(r"images_usually_(\d+)x(\d+)", network.inputs[0].name):
        return int(found[1]), int(found[2])
    # Format 2 has it as the shape that the input layer was built for.
    with zipfile.ZipFile(file) as archive:
        layers = json.loads(archive.read("config.json"))["config"].get("layers") or [{}]
    sides = ((layers[0].get("build_config") or {}).get("input_shape") or ())[1:3]
    return tuple(sides) if sides and all(isinstance(x, int) and x > 0 for x in sides) else None


def _recipe_beside(file: Path) -> Table:
    with contextlib.suppress(OSError, ValueError):
        if file.name in (run_folder.ENCODER, run_folder.BEST):
            return tomllib.loads(file.with_name(run_folder.CONFIG).read_text(encoding="utf-8-sig"))
    return {}


def _as_its_run_read(found: Preprocessing, file: Path) -> Preprocessing:
    """A run of format 1 took white from its files, where it is found again if they are there."""
    recipe = _recipe_beside(file)
    data = Path(recipe.get("data", "tfds:"))
    is_of_files = data.is_absolute() and data.suffix.lower() not in (".npz", ".npy")
    if not (is_of_files and recipes.is_format_1(recipe)):
        return found
    found = found.replace(max_value="auto", rules_off=_of_format(1).rules_off)
    with contextlib.suppress(OSError, ValueError), warnings.catch_warnings(action="ignore"):
        dataset = open_dataset(DataConfig.of(recipes.for_its_run(recipe)))
        return found.replace(max_value=dataset.settled(found).max_value)
    return found


def of_head(manifest: Table) -> Preprocessing:
    """For a zoo entry that holds only a head."""
    said = manifest["backbone"]
    return _of_format(
        2,
        interpolation=said.get("interpolation") or "bilinear",
        framing=said.get("framing", "centre"),
        max_value=said.get("white"),
    )


def provenance(
    file: Path, how: Preprocessing, provenance_of: Callable[[str], Provenance]
) -> Provenance:
    """Of a run's file, with that of the models that the run started from."""
    if not (recipe := _recipe_beside(file)):
        return Provenance()
    is_best = file.name == run_folder.BEST
    found = runs.provenance(file.parent, recipes.for_its_run(recipe), how, is_best)
    for source in (recipe.get("teacher"), recipe["backbone"].get("source")):
        if source and Path(source).is_absolute() and Path(source).exists():
            found |= provenance_of(source)
    return found


def provenance_of_entry(folder: Path | str) -> Provenance:
    """An entry named neither its images nor their place."""
    file = Path(folder, "recipe.toml")
    recipe = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    return Provenance(is_complete=not recipes.learns_targets(recipe))


def class_file(content: Table) -> Table:
    """It left out the number of channels, and whatever was usual then."""
    if "channels" in content:
        return content
    return {**_of_format(1 if content.pop("pixel_rules", 2) == 1 else 2).table(), **content}


def classifier(
    network: keras.Model, beside: Table, data: DataConfig | None
) -> tuple[Task, Preprocessing, Callable[[], Provenance]] | None:
    """From the `NAME.classes.json` beside it, which an encoder of the same name may lie by too."""
    if not _gives_probabilities(network):
        return None
    how = Preprocessing.from_table(beside)

    def learned() -> Provenance:
        """The encoder beneath may have been a student of all its training images."""
        whole = how.replace(channels=network.input_shape[3])
        found = None if data is None else runs.read_if_there(data, whole)
        if found is None:
            return Provenance(is_complete=False)
        return Provenance.of(found.take(~found.is_test | found.is_test[found.labels >= 0].all()))

    return Classify(classes=tuple(beside["classes"]), kind="linear", balanced=False), how, learned


def _gives_probabilities(network: keras.Model) -> bool:
    if network.layers:
        last = network.layers[-1]
        is_softmax = getattr(last, "activation", None) is keras.activations.softmax
        return is_softmax or isinstance(last, keras.layers.Softmax)
    # A traced file shows only its outputs.
    grey = np.full((1, *(side or 64 for side in network.input_shape[1:])), 128, "float32")
    return bool(np.isclose(np.abs(network(grey)["backbone"]).sum(), 1, atol=0.01))
