"""Models that hold no description. Some of it was in the names of their layers."""

import contextlib
import functools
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
from keras_ssl.transfer import Classify

_READS = re.compile(r"reads_(centre|whole)_white_(none|auto|\d[\d.]*(?:e-?\d+)?)_rules_([12])")
_SCALING = re.compile(r"scaling_after_(nearest|bilinear|bicubic|lanczos3)")
_OF_FORMAT_1 = "stretched_backbone"
_RANGES = ("rescaled_backbone", "pixel_range", _OF_FORMAT_1)


def facts(
    network: keras.Model,
    file: Path,
    beside: Table,
    data: DataConfig | None,
    provenance_of: Callable[[str], Provenance],
) -> Table:
    """What a description would say. An encoder may lie `beside` a class file of its name too."""
    channels = network.input_shape[3]
    if beside and _gives_probabilities(network):
        how = Preprocessing.from_table(beside).replace(channels=channels)
        task = Classify(classes=tuple(beside["classes"]), kind="linear", balanced=False)
        found = functools.cache(lambda: _learned_by_classifier(data, how))
        return {"preprocessing": how, "task": task, "provenance": found}
    how = _preprocessing(network, file).replace(channels=channels)
    found = functools.cache(lambda: _learned_in_run(file, how, provenance_of))
    return {"preprocessing": how, "provenance": found}


def manifest(fields: Table, place: Path | str) -> Table:
    """An entry had no preprocessing, and named neither its images nor their place."""
    found = recipes.manifest(fields)
    if "preprocessing" in fields:
        # The bundled entries were given one later, and had been scored on each image's centre.
        for scores in (found, *found.get("transfer", [])):
            if not (scores.get("scored_on") or {}).get("checked_for_leakage", True):
                scores["scored_on"].setdefault("framing", "centre")
        return found
    if said := fields.get("backbone"):
        own = {key: said[key] for key in ("interpolation", "framing", "white") if said.get(key)}
        found["preprocessing"] = _of_format(2).table() | own
    with contextlib.suppress(OSError, ValueError):
        recipe = tomllib.loads(Path(place, "recipe.toml").read_text(encoding="utf-8-sig"))
        found |= {"records_images": False} if recipes.learns_targets(recipe) else {}
    return found


def class_file(content: Table) -> Table:
    """It left out the number of channels, and whatever was usual then."""
    if "channels" in content:
        return content
    return {**_of_format(1 if content.pop("pixel_rules", 2) == 1 else 2).table(), **content}


def recipe_of_run(folder: Path) -> Table:
    file = folder / run_folder.CONFIG
    try:
        return recipes.for_its_run(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise ValueError(f"{file} is not valid TOML: {error}") from error


def _preprocessing(network: keras.Model, file: Path) -> Preprocessing:
    """A network that we did not make has today's defaults."""
    layers = graphs.walk(network)
    names = [layer.name for layer in layers]
    has_taps = isinstance(network, keras.Function) and isinstance(network.output, dict)
    if not ((has_taps and network.name == "encoder") or any(x.endswith("_tap") for x in names)):
        return Preprocessing().replace(size=_usual_size(network, file))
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
    if None not in network.input_shape[1:3]:
        return network.input_shape[1:3]
    if file.suffix != ".keras":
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


def _learned_in_run(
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


def _learned_by_classifier(data: DataConfig | None, how: Preprocessing) -> Provenance:
    """The encoder beneath may have been a student of all its training images."""
    if data is None or (found := runs.read_if_there(data, how)) is None:
        return Provenance(is_complete=False)
    return Provenance.of(found.take(~found.is_test | found.is_test[found.labels >= 0].all()))


def _gives_probabilities(network: keras.Model) -> bool:
    if network.layers:
        last = network.layers[-1]
        is_softmax = getattr(last, "activation", None) is keras.activations.softmax
        return is_softmax or isinstance(last, keras.layers.Softmax)
    # A traced file shows only its outputs.
    grey = np.full((1, *(side or 64 for side in network.input_shape[1:])), 128, "float32")
    return bool(np.isclose(np.abs(network(grey)["backbone"]).sum(), 1, atol=0.01))
