"""What a teacher changes in a recipe."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from keras_ssl._backend import backend
from keras_ssl._base.settings import LENGTHS, Recipe, Table
from keras_ssl._recipes import resolving, trained_backbone
from keras_ssl.zoo.internal import is_untrained, networks

METHOD = "distillation"
# These come from `benchmarks/accuracy/student_tuning.py`.
_DEFAULTS: Table = {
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


def with_teacher(recipe: Table, settings: Mapping[str, Any]) -> tuple[Table, Mapping[str, Any]]:
    """The recipe with a student's defaults, and the settings with all that a teacher implies.

    Without a teacher, both come back as they are.
    """
    options, changes = resolving.top_level(recipe, settings), dict(settings)
    is_implied = "teacher" in settings or (options.teacher and "method" not in recipe)
    if is_implied and not changes.keys() & {"method", "method.type"}:
        changes["method"] = METHOD
    method = resolving.resolve(recipe, changes, (32, 32, 3)).method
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
    is_stored = "teacher" not in settings and "teacher_image_size" in recipe
    if not is_stored and "teacher_revision" not in settings:
        own = None if "teacher" in settings else options.teacher_revision
        changes["teacher_revision"] = own or networks.revision_of(options.teacher)
    if "live" not in method:
        changes["method.live"] = bool(backend.gpus()) and not options.freeze_backbone
    if isinstance(own := recipe.get("backbone"), dict) and "type" not in own:
        recipe = {**recipe, "backbone": {**_DEFAULTS["backbone"], **own}}
    return {**_DEFAULTS, **recipe}, changes


def side_for(recipe: Recipe) -> int:
    """Images of mixed or large sizes become squares of at most this side."""
    return 64 if recipe.teacher is None else _LIVE_SIDE if recipe.method["live"] else _SIDE


def with_length(whole: Recipe, given: Iterable[str], images: int) -> Recipe:
    """A student's own length, unless the keys that were `given` name one.

    A few hundred images would make too few steps in the usual epochs.
    """
    if whole.teacher is None or set(given) & set(LENGTHS):
        return whole
    steps_per_epoch = max(1, images // whole.batch_size)
    return whole.replace(epochs=max(_EPOCHS, math.ceil(_FEWEST_STEPS / steps_per_epoch)))
