"""Finds a user's classes by name, among those that the program has defined. Nothing is imported."""

from collections.abc import Iterator
from typing import Any

import keras

# Keras's package for what is registered without one. It also stands for what is not registered.
_UNREGISTERED = "Custom>"
_named: dict[str, Any] = {}


def is_name(name: object) -> bool:
    return isinstance(name, str) and ">" in name


def is_own(kind: Any) -> bool:
    return kind.__module__.partition(".")[0] not in ("keras", "keras_ssl", "keras_hub", "keras_cv")


def name_of(kind: Any) -> str:
    """Of a class or a function. `find` then gives this one, even if another has that name."""
    name = keras.saving.get_registered_name(kind)
    name = name if is_name(name) else _UNREGISTERED + name
    _named[name] = kind
    return name


def find(name: str, base: type) -> Any:
    """`None` if there is none. Of equal names, the last that was defined counts."""
    if found := _named.get(name) or keras.saving.get_registered_object(name):
        return found
    plain = name.removeprefix(_UNREGISTERED)
    return next((x for x in reversed(list(_subclasses(base))) if x.__name__ == plain), None)


def missing(name: str) -> str:
    return (
        f"the class {name!r} is not defined. On the command line, give its file with --import "
        "FILE.py. In Python, import that file first. A function must also be registered."
    )


def _subclasses(base: type) -> Iterator[type]:
    children: list[type] = base.__subclasses__()
    for each in children:
        yield each
        yield from _subclasses(each)
