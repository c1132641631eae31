"""What a teacher changes in a recipe."""

import dataclasses
import math
from collections.abc import Iterable

from keras_ssl._backend import backend
from keras_ssl._recipes import resolving, top_level, trained_backbone
from keras_ssl._recipes.catalog import Table
from keras_ssl._recipes.resolving import Recipe, Settings
from keras_ssl.data.internal import Preprocessing
from keras_ssl.zoo.internal import is_saved_encoder, is_untrained, load_as_trained, rendering_of

METHOD = "distillation"
# These come from `benchmarks/accuracy/student_tuning.py`.
_DEFAULTS: Recipe = {
    "batch_size": 128,
    "backbone": {
        "type": "convnet",
        "filters": [24, 48, 96, 96, 192, 192],
        "strides": [1, 2, 2, 1, 2, 1],
        "max_pool": True,
    },
}
_SIDE = 80
# A live teacher sees the student's views, and would gain nothing from enlarging very small ones.
_LIVE_SIDE = 160
_EPOCHS, _FEWEST_STEPS = 40, 1000


def with_teacher(recipe: Recipe, settings: Settings) -> tuple[Recipe, Settings]:
    """The recipe with a student's defaults, and the settings with all that a teacher implies.

    Without a teacher, both come back as they are.
    """
    options, changes = resolving.options(recipe, settings), dict(settings)
    is_implied = "teacher" in settings or (options.teacher and "method" not in recipe)
    if is_implied and not changes.keys() & {"method", "method.type"}:
        changes["method"] = METHOD
    method = resolving.tables(recipe, changes, (32, 32, 3))["method"]
    if options.teacher is None and method["type"] == METHOD:
        raise ValueError(
            "Distillation needs a teacher. Give one, such as --teacher hf://facebook/dinov2-small."
        )
    if options.teacher is None:
        return recipe, settings
    if method["type"] != METHOD:
        raise ValueError(
            f"Only distillation takes a teacher, and the method is {method['type']!r}. Leave out "
            "either the method or the teacher."
        )
    if method.get("live") and options.freeze_backbone:
        raise ValueError(
            "A frozen backbone trains on stored features, so its teacher cannot be live. Set "
            "method.live=false."
        )
    if is_untrained(options.teacher):
        raise ValueError(
            f"A teacher must be trained, and {options.teacher!r} has random weights. Give a run, a "
            "zoo name or a download, such as hf://facebook/dinov2-small."
        )
    changes["teacher"] = trained_backbone.absolute(options.teacher)
    if "live" not in method:
        changes["method.live"] = bool(backend.gpus()) and not options.freeze_backbone
    if isinstance(own := recipe.get("backbone"), dict) and "type" not in own:
        recipe = {**recipe, "backbone": {**_DEFAULTS["backbone"], **own}}
    return {**_DEFAULTS, **recipe}, changes


def shape_for_student(asked: Preprocessing, method: Table, teacher: str | None) -> Preprocessing:
    if teacher is None:
        return asked
    is_open = asked.framing == "auto" and is_saved_encoder(teacher)
    if is_open and rendering_of(load_as_trained(teacher)).framing == "whole":
        asked = dataclasses.replace(asked, framing="whole")
    return dataclasses.replace(asked, side=_LIVE_SIDE if method["live"] else _SIDE)


def with_length(whole: Recipe, given: Iterable[str], images: int) -> Recipe:
    """A student's own length, unless the keys that were `given` name one.

    A few hundred images would make too few steps in the usual epochs.
    """
    if "teacher" not in whole or set(given) & set(top_level.LENGTHS):
        return whole
    steps_per_epoch = max(1, images // whole["batch_size"])
    return {**whole, "epochs": max(_EPOCHS, math.ceil(_FEWEST_STEPS / steps_per_epoch))}
