"""Resolves a recipe together with its data."""

from collections.abc import Mapping
from typing import Any

from keras_ssl._base import stages
from keras_ssl._base.settings import Recipe, Table, absolute_source
from keras_ssl._migrations import recipes as older
from keras_ssl._recipes import arguments, catalog, distilling, resolving, trained_backbone
from keras_ssl.data.internal import Dataset, Preprocessing, open_dataset, tell
from keras_ssl.runs import _inputs
from keras_ssl.runs._training import _pixels

_WHOLE_RANGE = [0.0, 255.0]


def prepare(
    written: Table,
    settings: Mapping[str, Any],
    report: stages.Report,
    precision: str,
    is_told: bool = True,
) -> tuple[Recipe, Dataset]:
    """The recipe with nothing left open, and all its images, read.

    `precision` is what `"auto"` stands for. With `is_told`, what is assumed is logged.
    """
    given = older.for_any_data(written), settings
    # Reading the data can take minutes, so look for misspelt keys first.
    written, settings = _with_defaults(*given, has_classes=True)
    recipe = resolving.resolve(written, settings, (32, 32, 3))
    if recipe.freeze_backbone and recipe.backbone["type"] != trained_backbone.TYPE:
        raise ValueError(
            f"Only a trained backbone is worth freezing, and {recipe.backbone['type']!r} starts "
            "random. Give one, such as --backbone dinov2-small."
        )
    saved = trained_backbone.load(recipe.backbone)
    own_range = saved.preprocessing.pixel_range if saved else None
    if own_range and "pixel_range" in settings and recipe.pixel_range not in ("auto", _WHOLE_RANGE):
        raise ValueError(
            "The backbone has a pixel range of its own inside. Leave --pixel-range out."
        )

    places = {key: absolute_source(getattr(recipe, key)) for key in ("data", "labels")}
    dataset = open_dataset(recipe.replace(**places), stages.counting(report, "reading"))
    tell(dataset.assumptions if is_told else ())
    if recipe.teacher and not (dataset.labels >= 0).any():
        written, settings = _with_defaults(*given, has_classes=False)
    wanted, side = trained_backbone.preprocessing_for(recipe, saved)
    first = dataset.settled(wanted, side or distilling.side_for(recipe))
    recipe = resolving.resolve(written, settings, first.shape).replace(**places)
    if "picture_size" not in settings and written.get("image_size") != recipe.image_size:
        # The recipe's was chosen for its own size of image.
        recipe = recipe.replace(picture_size=None)
    size = _pixels.picture_size(recipe, dataset, first)
    dataset = dataset.read(first.replace(max_value=wanted.max_value), size)

    images, ends = dataset.take(dataset.is_train).images, recipe.pixel_range
    if ends == "auto" and not saved:
        ends = _inputs.usual_range(images) or _WHOLE_RANGE
    elif ends != _WHOLE_RANGE:
        # A saved backbone has its own range inside, if it needs one.
        _inputs.check_range(own_range if ends == "auto" else ends, images)
        ends = _WHOLE_RANGE if ends == "auto" else ends
    how = dataset.preprocessing
    dataset = dataset.replace(
        preprocessing=how.replace(pixel_range=None if ends == _WHOLE_RANGE else tuple(ends))
    )
    recipe = _with_what_was_found(recipe, dataset, how, size).replace(pixel_range=ends)
    recipe = recipe.replace(precision=precision) if recipe.precision == "auto" else recipe
    recipe = distilling.with_length(recipe, [*written, *settings], len(images))
    tell(_pixels.assumptions(recipe, dataset) if is_told else ())
    return _with_classes(recipe, dataset), dataset


def _with_defaults(
    written: Table, settings: Mapping[str, Any], has_classes: bool
) -> tuple[Table, Mapping[str, Any]]:
    """Those that a teacher and a published backbone bring."""
    written, settings = distilling.with_teacher(written, settings, has_classes)
    recipe = resolving.resolve(written, settings, (32, 32, 3))
    published = trained_backbone.published_settings(recipe, written.get("backbone"), settings)
    return written, {**published, **settings}


def _with_what_was_found(
    recipe: Recipe, dataset: Dataset, how: Preprocessing, picture_size: tuple[int, int] | None
) -> Recipe:
    """These came from a sample of the files, which one more stray file would change."""
    found: Table = {"framing": how.framing, "white": how.max_value or "auto"}
    if dataset.source.has_files:
        found |= {"image_size": list(how.shape[:2]), "channels": how.channels}
    if picture_size is not None and (dataset.source.has_files or dataset.pictures is not None):
        found["picture_size"] = list(picture_size)
    return recipe.replace(**found)


def needs_labels(recipe: Recipe) -> bool:
    return bool(catalog.kind("method", recipe.method["type"]).needs_labels)


def _with_classes(recipe: Recipe, dataset: Dataset) -> Recipe:
    if not needs_labels(recipe):
        return recipe
    name, count = recipe.method["type"], int(dataset.labels[dataset.is_train].max(initial=-1)) + 1
    if not count:
        raise ValueError(
            f"The method {name!r} needs labels for its training images, and they have none. Give a "
            "folder per class, --labels or `y_train`, or choose a self-supervised method."
        )
    if "num_classes" not in arguments.defaults("method", name):
        return recipe
    return recipe.replace(method={"num_classes": count, **recipe.method})
