"""Tells which container a path is."""

from pathlib import Path

from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder


def open_container(path: Path) -> Container | None:
    """`None` for anything else, such as a table, an array or one image. `path` may not exist."""
    return Folder(path) if path.is_dir() else None
