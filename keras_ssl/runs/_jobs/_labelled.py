"""The labelled images that score a saved model, and whether it has seen their labels."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import run_folder, writing
from keras_ssl._recipes import catalog, resolving
from keras_ssl.data.internal import DataConfig, Scored, aligned, digest, root_of, tell
from keras_ssl.evaluation.internal import Folds
from keras_ssl.runs import _pixels
from keras_ssl.runs._jobs._request import Request, own_recipe
from keras_ssl.runs._jobs._shipping import _class_file
from keras_ssl.zoo.internal import MANIFEST, RECIPE, entry_folders, is_remote, rendering_of

PathLike = str | os.PathLike[str]

_LONGEST_LINEAGE = 8


def read_labelled(
    request: Request, origin: DataConfig, encoders: Sequence[keras.Model]
) -> list[Scored]:
    """The same images in the same order, as each encoder wants them."""
    dataset, wanted = request.dataset(origin), list(map(rendering_of, encoders))
    tell(dataset.assumptions)
    tell(dict.fromkeys(each for rendering in wanted for each in dataset.of_pixels(rendering)))
    sets = aligned([dataset.labelled(rendering) for rendering in wanted])
    for encoder, images in zip(encoders, sets, strict=True):
        _pixels.check_range(encoder, images.x_train)
    return sets


def fingerprint(images: Scored, folds: Folds) -> str:
    """A hash of the tested files' names and classes."""
    paths, tested = images.paths, folds.tested.tolist()
    rows = zip(tested, folds.truth.tolist(), strict=True)
    return digest(
        sorted((paths[row] if paths else row, images.class_name(y)) for row, y in rows)
    ).hex()


def fair_folds(models: Sequence[PathLike], source: DataConfig, images: Scored) -> Folds:
    """Cross-validation would test a model on labels that it learned, so those get the fifth."""
    if not images.is_held_out:
        return Folds.of(images)
    fifth = Folds.of(images, may_cross=False)
    unseen, may_cross = fingerprint(images, fifth), True
    for model in models:
        spared = list(_spares_the_fifth(os.fspath(model), source, images, unseen))
        if not all(spared):
            warnings.warn(
                f"{model} was trained on labels or a teacher's features, perhaps of the images "
                "that test it here, so its scores may be too high. Score it on images that it has "
                "not seen.",
                stacklevel=3,
            )
        elif spared:
            logging.getLogger("keras_ssl").info(
                "%s has learned from these images, so only the held-out fifth is tested.",
                model,
            )
        may_cross = may_cross and not spared
    return Folds.of(images) if may_cross else fifth


def forebears(recipe: resolving.Recipe) -> list[str]:
    """The trained models that a run learned from."""
    found = (recipe.get(key) for key in ("backbone", "teacher"))
    sources = (each.get("source") if isinstance(each, dict) else each for each in found)
    return [each for each in sources if isinstance(each, str)]


def _spares_the_fifth(
    model: str, source: DataConfig, images: Scored, unseen: str, depth: int = 0
) -> Iterator[bool]:
    """An answer for each training in the model's past that may have used these labels."""
    if is_remote(model) or depth > _LONGEST_LINEAGE:
        return
    path = Path(model).expanduser()
    run = path.parent if path.name in (run_folder.ENCODER, run_folder.BEST) else path
    entry = path if (path / MANIFEST).is_file() else entry_folders().get(model)
    if recipe := own_recipe(run):
        # The monitor picks the best weights by the training labels.
        is_picked = (
            path.name == run_folder.BEST and _read(run / run_folder.MONITOR).get("metric") == "knn"
        )
        diagnostics = _read(run / run_folder.DIAGNOSTICS)
        own, recorded = DataConfig.of(recipe), diagnostics.get("held_out")
        # A student has learned its teacher's features of each image by heart.
        spared_all = diagnostics.get("withheld") == "labelled" and recorded == unseen
        has_learned = _needs_labels(recipe) or is_picked or ("teacher" in recipe and not spared_all)
        if has_learned and (recorded == unseen or _may_overlap(own, source)):
            yield recorded == unseen if recorded else own == source
        for each in forebears(recipe):
            yield from _spares_the_fifth(each, source, images, unseen, depth + 1)
    elif entry is not None and (entry / RECIPE).is_file():
        # An entry names no paths, so the numbers of images stand for its data.
        counts = _read(entry / MANIFEST).get("scored_on") or {}
        if [counts.get("train"), counts.get("test")] == [len(x) for x in images.splits]:
            yield from [True] * _needs_labels(resolving.read(entry / RECIPE))
    elif path.is_file() and (classes := _class_file.read(path)) is not None:
        is_related = classes.origin is None or _may_overlap(classes.origin, source)
        yield from [classes.origin == source and not classes.has_learned_all] * is_related


def _may_overlap(earlier: DataConfig, source: DataConfig) -> bool:
    """Whether they may share images. Data that is gone may have moved to the source."""
    ours, theirs = ([x.data, *filter(None, [x.labels])] for x in (earlier, source))
    if any(x and Path(x).is_absolute() and not (Path(x).exists() or root_of(x)) for x in ours):
        return True
    roots = [[root for x in names if (root := root_of(x))] for names in (ours, theirs)]
    return bool(set(ours) & set(theirs)) or any(
        a.is_relative_to(b) or b.is_relative_to(a) for a in roots[0] for b in roots[1]
    )


def _needs_labels(recipe: resolving.Recipe) -> bool:
    try:
        return bool(catalog.kind("method", recipe["method"]["type"]).needs_labels)
    except (KeyError, ValueError):
        # A user's own method need not be imported to score its encoder.
        return False


def _read(file: Path) -> dict[str, Any]:
    return writing.read_json(file) if file.is_file() else {}
