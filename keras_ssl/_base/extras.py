"""Imports the libraries that only some features need."""

import importlib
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
