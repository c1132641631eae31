"""Registers our classes as soon as Keras is there, so that `load_model` finds them."""

import importlib
import pkgutil
import sys
from collections.abc import Iterable
from types import ModuleType

import wrapt


def follow_keras(package: str, path: Iterable[str]) -> None:
    """Imports `models`, and with it every class that can be saved, once Keras is imported."""
    names = {each.name for each in pkgutil.iter_modules(path)} - {"__main__"}
    parts = {f"{package}.{name}" for name in names}
    finished: set[str] = set()

    def note(module: ModuleType) -> None:
        finished.add(module.__name__)
        # A part that is itself importing Keras has to finish first, as `models` may need it.
        if "keras" in finished and finished >= sys.modules.keys() & parts:
            importlib.import_module(f"{package}.models")

    for name in (*parts, "keras"):
        wrapt.register_post_import_hook(note, name)
