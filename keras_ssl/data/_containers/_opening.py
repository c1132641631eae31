"""Tells which container a path is, by what its files hold."""

import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from keras_ssl._base import file_kinds
from keras_ssl.data._containers import _packed, _parquet, _patterns, _tar, _zip
from keras_ssl.data._containers._archives import Archives
from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder, walk
from keras_ssl.data._containers._packed import Shard
from keras_ssl.data._containers._parquet import Parquet, ParquetFile
from keras_ssl.data._images._decoding import begins_as_image, has_image_ending
from keras_ssl.data._layout._names import in_order, listed

# A file that is named so and is no shard has been lost, and is not just a note beside the others.
_SHARD_ENDINGS = re.compile(r"\.(zip|tar(\.\w+)?|t[gx]z|tbz2?|parquet|7z|rar)$", re.IGNORECASE)
# There may be one for each image, so these are not opened.
_NOTES = (".csv", ".json", ".txt", ".xml")
# A folder of shards may have a few pictures, such as those of its README.
_MOST_LOOSE_IMAGES = 8
_EXPECTED = "Expected a zip, a tar archive or a parquet file of images"


def open_container(path: Path) -> Container | None:
    """`None` for anything else, such as a table, an array or one image. `path` may not exist."""
    if path.is_dir():
        return _in_folder(Path(os.path.realpath(path)))
    if pattern := _patterns.divided(path):
        folder, rest = Path(os.path.realpath(pattern[0])), pattern[1]
        names = _patterns.matches(folder, rest)
        if found := _joined(folder / rest, folder, _shards(folder, names)):
            return found
        first = min(names)
        raise ValueError(
            f"{path} matches files such as {first}, which is {_kind(folder / first)}. {_EXPECTED}. "
            "For loose images, give their folder."
        )
    if path.is_file() and (shard := _shard(path)):
        return _joined(Path(os.path.realpath(path)), path.parent, {path.name: shard})
    return None


def _in_folder(root: Path) -> Container:
    """Its shards, if they outnumber its loose images."""
    loose, others = [], []
    for name in walk(root):
        if name.lower().endswith(_NOTES):
            continue
        if has_image_ending(name) or begins_as_image(_start(root / name)):
            loose.append(name)
        else:
            others.append(name)
        if len(loose) > _MOST_LOOSE_IMAGES:
            return Folder(root)
    # Beside loose images, an archive may be a stray one.
    if loose and sum(bool(_SHARD_ENDINGS.search(name)) for name in others) <= len(loose):
        return Folder(root)
    found = _joined(root, root, _shards(root, others))
    if found and loose:
        warnings.warn(
            f"Read the archives in {root}, and left out the loose images {listed(sorted(loose))}.",
            stacklevel=2,
        )
    return found or Folder(root)


def _shards(folder: Path, names: Iterable[str]) -> dict[str, Shard | None]:
    """A file that is only named as a shard has `None`."""
    found = {name: _shard(folder / name) for name in sorted(names, key=in_order)}
    return {name: shard for name, shard in found.items() if shard or _SHARD_ENDINGS.search(name)}


def _shard(path: Path) -> Shard | None:
    start = _start(path)
    if tar := _tar.recognise(path, start):
        return tar
    if start.startswith(_zip.MAGIC):
        is_arrays = path.suffix.lower() == ".npz"
        return None if is_arrays or _zip.is_document(path) else _zip.Zip(path)
    # A table's first heading may begin alike, but text has no zero bytes.
    if start.startswith(_parquet.MAGIC) and b"\0" in start:
        return ParquetFile(path)
    return None


def _joined(root: Path, folder: Path, shards: dict[str, Shard | None]) -> Container | None:
    for name in (name for name, shard in shards.items() if shard is None):
        raise ValueError(f"{folder / name} is {_kind(folder / name)}. {_EXPECTED}.")
    archives = {name: x for name, x in shards.items() if isinstance(x, _packed.Archive)}
    tables = {name: x for name, x in shards.items() if isinstance(x, ParquetFile)}
    # Those without such a column only describe the others.
    columns = {heading for x in tables.values() for heading in x.image_columns}
    tables = {name: x for name, x in tables.items() if columns.intersection(x.schema.names)}
    if archives and tables:
        raise ValueError(
            f"{root} has images in archives, such as {min(archives)}, and in parquet files, such "
            f'as {min(tables)}. Give a pattern for one kind, such as "{folder}/**/*.parquet".'
        )
    return Archives(root, archives) if archives else Parquet(root, tables) if tables else None


def _start(path: Path) -> bytes:
    """Nothing, for what cannot be read. Opening a pipe would wait for ever."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(file_kinds.ENOUGH_BYTES)


def _kind(path: Path) -> str:
    return file_kinds.describe_file(path) if path.is_file() else "not an ordinary file"
