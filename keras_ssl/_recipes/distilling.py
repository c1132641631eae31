"""What a teacher changes in a recipe."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from keras_ssl._base import checks
from keras_ssl._base.settings import LENGTHS, Recipe, Table
from keras_ssl._recipes import arguments, resolving, trained_backbone
from keras_ssl.backbones.internal import PRETRAINED_SIDE, catalog
from keras_ssl.layers.internal import with_short_side
from keras_ssl.zoo.internal import is_untrained, networks

METHOD = "distillation"
_STUDENT = {"type": "mobilenetv4-small"}
# For a student that starts from nothing. These come from `benchmarks/accuracy/student_tuning.py`.
_CONVNET = {
    "type": "convnet",
    "filters": [24, 48, 96, 96, 192, 192],
    "strides": [1, 2, 2, 1, 2, 1],
    "max_pool": True,
}
_USUAL: Table = {"batch_size": 128, "holdout": 0.06}
_SIDE = 80
# A live teacher sees the student's views, and would gain nothing from enlarging very small ones.
_LIVE_SIDE = 160
_EPOCHS, _FEWEST_STEPS = 40, 1000
# For a published convolutional one. These come from `benchmarks/accuracy/pretrained_tuning.py`.
_OF_PUBLISHED: Table = {
    "batch_size": 32,
    "whole_picture": False,
    "optimizer": {"learning_rate": 1e-3, "weight_decay": 0.05},
    "schedule": {"warmup_share": 0.1},
}
_VIEWS = {"crop_area": [0.4, 1.0], "jitter_probability": 0.0}
# Dense tasks enlarge images to twice a student's size, so its maps learn at that scale too.
# The light varies in these views. The hue does not, since it may be what tells classes apart.
_CLOSE_VIEWS = {"crop_area": [0.08, 0.3], "jitter_probability": 0.8, "hue": 0.0, "local": True}
# The decoder of the maps starts from nothing, so it needs more and larger steps.
_WITH_MAPS: Table = {
    "teach_maps": True,
    "whole_picture": True,
    "batch_size": 16,
    "optimizer": {**_OF_PUBLISHED["optimizer"], "learning_rate": 3e-3},
}
_PICTURE_SHARE = 12 / 7
_FROZEN, _PUBLISHED_SIDE, _VIEW_SHARE = "P4", 224, 6 / 7
_PUBLISHED_EPOCHS, _PUBLISHED_STEPS = 5, 750
# Beyond about this many, its agreement with the teacher on held-out photos stops rising.
_MOST_EPOCHS = 60


def with_teacher(
    recipe: Table, settings: Mapping[str, Any], has_classes: bool = True
) -> tuple[Table, Mapping[str, Any]]:
    """The recipe with a student's defaults, and the settings with all that a teacher implies.

    Without a teacher, both come back as they are.
    """
    options, changes = resolving.top_level(recipe, settings), dict(settings)
    is_implied = "teacher" in settings or (options.teacher and "method" not in recipe)
    if is_implied and not changes.keys() & {"method", "method.type"}:
        changes["method"] = METHOD
    recipe = _with_backbone(recipe, settings) if options.teacher else recipe
    whole = resolving.resolve(recipe, changes, (32, 32, 3))
    method = whole.method
    if options.teacher is None and method["type"] == METHOD:
        raise ValueError("Distillation needs a teacher. Give one, such as --teacher dinov2-small.")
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
            "zoo name or a download, such as dinov2-small."
        )
    changes["teacher"] = trained_backbone.absolute(options.teacher)
    is_stored = "teacher" not in settings and "teacher_image_size" in recipe
    if not is_stored and "teacher_revision" not in settings:
        own = None if "teacher" in settings else options.teacher_revision
        changes["teacher_revision"] = own or networks.revision_of(options.teacher)
    can_teach_maps = (
        not (method.get("live") or options.freeze_backbone or options.positives_column)
        and options.framing != "centre"
    )
    if options.teach_maps and not can_teach_maps:
        raise ValueError(
            "--teach-maps needs views of the very picture that the teacher saw once, and a "
            "backbone that trains. Leave out a live teacher, --freeze-backbone, "
            "--positives-column and --framing centre."
        )
    if not _is_published(whole):
        return {**_USUAL, **recipe}, changes
    # A stored recipe spells its backbone out, and has what it needs.
    if "frozen" not in whole.backbone and recipe["backbone"] != whole.backbone:
        changes["backbone.frozen"] = _FROZEN
    size = checks.size("image_size", options.image_size or _PUBLISHED_SIDE)
    # A network learns most from views that show things at the scale of the whole image.
    side = max(round(_VIEW_SHARE * min(size)), PRETRAINED_SIDE)
    views: Table = {"augmenter": [{**_VIEWS, "size": with_short_side(size, side)}]}
    # With classes, the job is known. The maps would double its time.
    is_open = not (has_classes or is_stored or "teach_maps" in {**recipe, **settings})
    if options.teach_maps or (is_open and can_teach_maps and "augmenter" not in recipe):
        close = {**_CLOSE_VIEWS, "size": with_short_side(size, side * 5 // 6)}
        pictures = [round(_PICTURE_SHARE * each) for each in size]
        views["augmenter"].append(close)
        views |= _WITH_MAPS
        changes = {"picture_size": options.picture_size or pictures, **changes}
    return {**_USUAL, **_OF_PUBLISHED, **views, **recipe}, changes


def _with_backbone(recipe: Table, settings: Mapping[str, Any]) -> Table:
    """A backbone that names no type is the pretrained student, unless it has a ConvNet's keys."""
    if not isinstance(own := recipe.get("backbone", {}), dict) or "type" in own:
        return recipe
    keys = {*own, *(key.partition(".")[2] for key in settings if key.startswith("backbone."))}
    is_other = "backbone" in settings or keys & {"type", *arguments.defaults("backbone", "convnet")}
    return {**recipe, "backbone": {**(_CONVNET if is_other else _STUDENT), **own}}


def _is_published(recipe: Recipe) -> bool:
    known = catalog.pinned(recipe.backbone.get("source"))
    return known is not None and known.is_convolutional and not recipe.freeze_backbone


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
    is_short = _is_published(whole)
    epochs, steps = (_PUBLISHED_EPOCHS, _PUBLISHED_STEPS) if is_short else (_EPOCHS, _FEWEST_STEPS)
    return whole.replace(epochs=max(epochs, math.ceil(steps / steps_per_epoch)))


def most_steps(whole: Recipe, steps_per_epoch: int) -> float:
    """Those that a limit on the time may lead to."""
    is_capped = whole.teacher is not None and _is_published(whole)
    return max(_MOST_EPOCHS * steps_per_epoch, _PUBLISHED_STEPS) if is_capped else math.inf
