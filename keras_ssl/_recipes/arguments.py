"""Turns a table of a recipe into an object, and an object into its table."""

import inspect
from typing import Any

import tomli_w

from keras_ssl._base import checks, own_classes
from keras_ssl._base.settings import Table
from keras_ssl._recipes.catalog import TYPES, kind, name_of

# The run fills these in, or cannot honour them.
_RESERVED = {
    *("self", "name", "seed", "input_shape", "backbone", "projector", "regularizers", "augmenter"),
    *("pretrained", "teacher", "teacher_maps", "views"),
    *("use_ema", "ema_momentum", "ema_overwrite_frequency", "ema_warmup"),
    *("loss_scale_factor", "gradient_accumulation_steps"),
}
_CLIPPING = ("clipnorm", "clipvalue", "global_clipnorm")


def defaults(section: str, name: str) -> Table:
    """Every argument of a type with its default, which is `None` where there is none."""
    maker = kind(section, name)
    # A function that is a loss is used as it is.
    functions = [] if section == "loss" else [maker]
    if isinstance(maker, type):
        # Classes pass `**kwargs` on to their parents, but no recipe sets those of Keras's bases.
        parents = [x for x in maker.__mro__[1:-1] if not x.__module__.startswith("keras.")]
        functions = [
            vars(each)["__init__"] for each in (maker, *parents) if "__init__" in vars(each)
        ]
    found: Table = {}
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        for each in parameters:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found.setdefault(each.name, None if each.default is each.empty else each.default)
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    clipping = dict.fromkeys(_CLIPPING if section == "optimizer" else ())
    return {key: value for key, value in {**clipping, **found}.items() if key not in _RESERVED}


def complete(section: str, table: Table) -> Table:
    """The table with its keys checked, and every default written out."""
    known = defaults(section, table["type"])
    for key in table:
        checks.choice(f"key of the {section} {table['type']!r}:", key, ["type", *known])
    if section == "optimizer" and table["type"] in TYPES[section]:
        # Keras's own optimizers would fail only when the step is traced.
        for key, value in table.items():
            if key != "type" and value is not None:
                (checks.flag if isinstance(known[key], bool) else checks.number)(key, value)
    whole = {"type": table["type"], **known, **table}
    if "learning_rate" in whole:
        # Keras refuses a whole number.
        whole["learning_rate"] = float(whole["learning_rate"])
    for key, value in table.items():
        if not _is_storable(value):
            raise ValueError(
                f"A recipe holds only numbers, text, flags and lists, and `{key}` of the {section} "
                f"{table['type']!r} is {value!r}. Let the class make that from plain arguments."
            )
    # A default that cannot be written is left to the class.
    return _plain({key: value for key, value in whole.items() if _is_storable(value)})


def describe(section: str, thing: Any) -> Table:
    """The table that makes an object like this one."""
    name = name_of(section, type(thing))
    config, table = thing.get_config(), {}
    for key in defaults(section, name):
        if key in config:
            table[key] = config[key]
        elif own_classes.is_own(type(thing)):
            if not hasattr(thing, key):
                raise ValueError(
                    f"Cannot tell which `{key}` this {name} was made with. Keep it as an attribute "
                    "of that name, or return it from `get_config`."
                )
            table[key] = getattr(thing, key)
    if "learning_rate" in table:
        if not isinstance(table["learning_rate"], float):
            raise ValueError("A run schedules the learning rate itself. Give the peak, a number.")
        # Keras keeps it in float32, where 0.06 reads 0.05999999865889549.
        table["learning_rate"] = float(f"{table['learning_rate']:.6g}")
    return {"type": name, **table}


def create(section: str, table: Table, **supplied: Any) -> Any:
    arguments = {key: value for key, value in table.items() if key != "type"}
    maker = kind(section, table["type"])
    if section == "loss" and inspect.isfunction(maker):
        return maker
    try:
        made = maker(**arguments, **supplied)
    except (ValueError, TypeError) as error:
        raise ValueError(f"In the {section} {table['type']!r}: {error}") from error
    is_saved = section in ("projector", "backbone") and own_classes.is_own(type(made))
    if is_saved and (lost := sorted(arguments.keys() - made.get_config().keys())):
        raise ValueError(
            f"The saved encoder would lose the arguments {lost} of the {section} "
            f"{table['type']!r}. Return them from its `get_config`."
        )
    return made


def _is_storable(value: Any) -> bool:
    try:
        tomli_w.dumps(_plain({"value": value}))
    except TypeError:
        return False
    return True


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if each is not None}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
