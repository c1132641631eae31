"""Imports the libraries that only some features need, and explains the errors of libraries."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType


class MissingExtra(ImportError):
    """An optional library is absent, or does not work with this Keras."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module}, which cannot be imported ({error}). "
            f'Install it with: pip install "keras-ssl[{extra}]"'
        ) from error


@contextlib.contextmanager
def explaining(message: Callable[[str], str]) -> Iterator[None]:
    """Bad input shows up in a library as almost any error. `message` gets the start of its text."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        raise ValueError(message(str(error)[:400])) from error
