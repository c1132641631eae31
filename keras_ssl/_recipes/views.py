"""The key `views`, such as "2+6": how many global and local views there are of each image."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_ssl._base.settings import Recipe, Table
from keras_ssl._recipes import arguments
from keras_ssl.layers.internal import local_settings

# Settings that begin so are for the table of the local views.
LOCAL = "augmenter.local."


def with_local(
    tables: list[Table], views: str | None, settings: Mapping[str, Any], shape: Sequence[int]
) -> list[Table]:
    """The tables of augmenters, with one for local views exactly if `views` has any."""
    changes = {k.removeprefix(LOCAL): v for k, v in settings.items() if k.startswith(LOCAL)}
    leading, local = _divided(tables)
    if views is not None:
        usual = {**leading[0], **local_settings(leading[0].get("size") or shape[:2])}
        local = (local or [usual]) if _counts(views)[1] else []
    if changes and not local:
        raise ValueError("This run has no local views to change. Add some with --views 2+6.")
    return [*leading, *(arguments.complete("augmenter", {**x, **changes}) for x in local)]


def per_view(recipe: Recipe) -> list[Table]:
    """The tables of a resolved recipe, repeated in turn until each view has one."""
    tables = list(recipe.augmenter or ())
    if recipe.views is None:
        return tables
    groups = zip(_divided(tables), _counts(recipe.views), strict=True)
    return [table for group, count in groups for table in (group * count)[:count]]


def _divided(tables: Sequence[Table]) -> tuple[list[Table], list[Table]]:
    leading = [table for table in tables if not table.get("local")]
    if not leading:
        raise ValueError("A run needs an augmenter whose views are not local. Add one.")
    return leading, [table for table in tables if table.get("local")]


def _counts(views: str) -> tuple[int, int]:
    leading, _, local = views.partition("+")
    return int(leading), int(local or 0)
