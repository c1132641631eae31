"""Reads recipes, applies settings to them, and fills in their defaults."""

import copy
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_ssl import layers
from keras_ssl._base import checks, file_kinds, notes, texts, writing
from keras_ssl._base.settings import LENGTHS, Recipe, Table
from keras_ssl._recipes import arguments, catalog, trained_backbone, views
from keras_ssl._recipes.catalog import LISTS, TYPES
from keras_ssl.layers.internal import NON_NEGATIVE, crop_ratio_for
from keras_ssl.zoo.internal import MANIFEST, RECIPE, entry_folders

_BUNDLED = Path(__file__).parent / "bundled"
_LARGEST_FILE = 2**20
# Methods that need a backbone other than the usual one.
_BACKBONES = {"mae": "vit"}


def bundled() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.toml"))


def _named(name: str) -> Path:
    """A paper's recipe, or that of a zoo name or a zoo folder."""
    folder = Path(name).expanduser()
    if (folder / MANIFEST).is_file():
        return folder / RECIPE
    files = {each: entry / RECIPE for each, entry in entry_folders().items()}
    files |= {each: _BUNDLED / f"{each}.toml" for each in bundled()}
    if name not in files and (Path(name).suffix or len(Path(name).parts) > 1):
        raise FileNotFoundError(f"There is no recipe file {name}.")
    return files[checks.choice("recipe", name, files)]


def read(source: str | os.PathLike[str] | None) -> Table:
    """A recipe from a TOML file or by its name. `None` is the empty recipe."""
    if source is None:
        return {}
    path = Path(source).expanduser()
    if not path.is_file() and not (path := _named(str(source))).is_file():
        raise FileNotFoundError(
            f"{source} has no recipe, since no run made it. To train it further, give it as "
            "--backbone."
        )
    if path.stat().st_size > _LARGEST_FILE:
        kind = file_kinds.describe_file(path)
        raise ValueError(f"{path} is {kind} of more than 1 MiB, so it is not a recipe.")
    text, guessed = texts.decode(path.read_bytes(), path, "a recipe in TOML", "Save it as UTF-8.")
    try:
        recipe = tomllib.loads("\n".join(text.splitlines()))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
    if guessed:
        notes.warn(
            f"{path} is not Unicode, so it was read as {guessed}. If that is wrong, save it "
            "as UTF-8."
        )
    writing.check_format(recipe.pop("format", writing.FORMAT), path)
    return recipe


def check_keys(recipe: Table, settings: Mapping[str, Any]) -> None:
    for key in (*recipe, *(key.split(".")[0] for key in settings)):
        checks.choice("key", key, Recipe.model_fields)
    for key in settings:
        if "." in key:
            checks.choice("table", key.split(".")[0], TYPES)


def top_level(recipe: Table, settings: Mapping[str, Any]) -> Recipe:
    """The recipe after the settings, without its tables."""
    check_keys(recipe, settings)
    replaced = LENGTHS if any(key in settings for key in LENGTHS) else ()
    given = {**{key: x for key, x in recipe.items() if key not in replaced}, **settings}
    return Recipe.of({key: given.get(key) for key in Recipe.settings()})


def resolve(recipe: Table, settings: Mapping[str, Any], shape: Sequence[int]) -> Recipe:
    """The recipe after the settings, with every table in full for images of this shape."""
    keys = top_level(recipe, settings)
    (own,), (method,) = (
        _resolve("method", recipe.get("method"), {"type": "simclr"}, x) for x in ({}, settings)
    )
    if method["type"] != own["type"]:
        # The recipe's loss was chosen for another method.
        recipe = {key: value for key, value in recipe.items() if key != "loss"}
    kind = catalog.kind("method", method["type"])
    usual = {"type": _BACKBONES.get(method["type"], "convnet")}
    (backbone,) = _resolve("backbone", recipe.get("backbone"), usual, settings)
    if is_pretrained := backbone["type"] == trained_backbone.TYPE:
        for key in backbone.keys() & {"source", "weights"}:
            backbone[key] = trained_backbone.absolute(backbone[key])
    is_pretrained = is_pretrained or backbone.get("is_trained", False)
    resolved: Table = {"method": method, "backbone": backbone}
    head = arguments.describe("projector", kind.default_projector())
    resolved["projector"] = _resolve("projector", recipe.get("projector"), head, settings)
    loss = kind._starting_loss(catalog.kind("projector", resolved["projector"][-1]["type"]))
    defaults = _defaults(kind, loss, shape, is_pretrained, keys.freeze_backbone)
    for section, default in defaults.items():
        if found := _resolve(section, recipe.get(section), default, settings, shape):
            resolved[section] = found if section in LISTS else found[0]
    if "augmenter" in resolved:
        resolved["augmenter"] = views.with_local(resolved["augmenter"], keys.views, settings, shape)
    for table in resolved.get("regularizer", ()):
        # Only LDReg leaves its weight to the method.
        table.setdefault("weight", kind._ldreg_weight)
    return keys.replace(**resolved)


def _defaults(
    kind: Any, loss: Any, shape: Sequence[int], is_pretrained: bool, is_frozen: bool
) -> Table:
    """The tables that a class of method starts from."""
    if hasattr(loss, "get_config"):
        loss = arguments.describe("loss", loss)
    elif loss is not None:
        loss = {"type": catalog.name_of("loss", loss)}
    optimizer = arguments.describe("optimizer", kind._starting_optimizer(is_pretrained))
    if is_frozen:
        # Faster optimizers teach the head each image's few fixed views by heart.
        optimizer["learning_rate"] = 5e-4
    augmenter = arguments.describe("augmenter", kind._starting_augmenter(shape, is_pretrained))
    # It follows the size of the views, which a setting may change.
    del augmenter["crop_ratio"]
    return {
        "regularizer": None,
        "augmenter": augmenter,
        "loss": loss,
        "optimizer": optimizer,
        "schedule": {"type": "warmup_decay"},
    }


def _resolve(
    section: str,
    given: Any,
    default: Table | None,
    settings: Mapping[str, Any],
    shape: Sequence[int] = (),
) -> list[Table]:
    given = ([] if default is None else [{}]) if given is None else _as_list(section, given)
    found = [_typed(section, each, default) for each in given]
    if section in settings:
        names = _as_list(section, settings[section])
        previous = [*found, *[None] * len(names)]
        found = [
            _replacement(section, each, previous[place], default, place)
            for place, each in enumerate(names)
        ]
    own = {key: value for key, value in settings.items() if key.startswith(f"{section}.")}
    own = {key: value for key, value in own.items() if not key.startswith(views.LOCAL)}
    # A new type comes first, since it discards the old one's arguments.
    for key in sorted(own, key=lambda key: not key.endswith(".type")):
        _set(section, found, key, own[key])
    for table in found if section == "augmenter" else ():
        table.setdefault("crop_ratio", crop_ratio_for(table.get("size") or shape[:2]))
    found = [NON_NEGATIVE | x if x["type"] == "nonneg" and "units" not in x else x for x in found]
    return [arguments.complete(section, table) for table in found]


def _as_list(section: str, value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) != 1 and section not in LISTS:
        raise ValueError(f"A recipe has one [{section}] table. Received {len(values)}.")
    if section == "regularizer":
        return [each for each in values if each != "none"]
    return values or (["none"] if section == "projector" else [])


def _typed(section: str, table: Any, default: Table | None) -> Table:
    """A table with a `type` starts from its class's defaults; one without adjusts the method's."""
    table = {"type": table} if isinstance(table, str) else copy.deepcopy(table)
    if not isinstance(table, dict) or ("type" not in table and default is None):
        raise ValueError(
            f"`{section}` must be a table whose `type` is one of: {', '.join(TYPES[section])}. "
            f"Received: {table!r}"
        )
    return catalog.expand(section, table if "type" in table else {**(default or {}), **table})


def _replacement(
    section: str, value: Any, old: Table | None, default: Table | None, place: int
) -> Table:
    """The table that takes the place of `old`. It keeps those of its arguments that still hold."""
    new = _typed(section, value, default)
    if old is not None and old["type"] == new["type"]:
        return {**old, **new}
    if section != "projector" or not _is_mlp(new):
        return new
    if place:
        # Later in a stack, a head only adds its constraint.
        return {"units": [], **new}
    if old is None or not _is_mlp(old) or not old.get("units", True):
        return new
    if arguments.complete(section, old) == arguments.complete(section, {"type": "mlp"}):
        # Nobody chose these widths, so the new head takes its own.
        return new
    return {**{key: old[key] for key in arguments.defaults(section, "mlp") if key in old}, **new}


def _is_mlp(table: Table) -> bool:
    # A user's own may not take the usual arguments.
    has_units = "units" in arguments.defaults("projector", table["type"])
    return has_units and issubclass(catalog.kind("projector", table["type"]), layers.Projector)


def _set(section: str, found: list[Table], key: str, value: Any) -> None:
    """Applies `section.key`, or `section.which.key` where `which` is a place or a type."""
    _, *which, name = key.split(".")
    if not found and name == "type" and not which:
        found.append(_typed(section, value, None))
        return
    if not found:
        raise ValueError(f"Cannot set `{key}`: this run has no {section}. Add one first.")
    places = list(range(len(found)))
    if which:
        labels = [(str(place), table["type"]) for place, table in enumerate(found)]
        label = checks.choice(section, ".".join(which), [x for pair in labels for x in pair])
        places = [place for place in places if label in labels[place]]
    takers = [i for i in places if name in arguments.defaults(section, found[i]["type"])]
    for place in takers or places:
        if name == "type":
            found[place] = _replacement(section, value, found[place], None, place)
        else:
            found[place][name] = value
