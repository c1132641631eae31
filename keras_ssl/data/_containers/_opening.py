"""Tells which container a path is, by what its files hold."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from keras_ssl._base import file_kinds, notes
from keras_ssl.data._containers import _zip
from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder, too_deep, walk
from keras_ssl.data._containers._packed import Packed, Shard
from keras_ssl.data._containers._parquet import Parquet, is_parquet
from keras_ssl.data._containers._tar import Tar, is_tar
from keras_ssl.data._images._decoding import begins_as_image, has_image_ending
from keras_ssl.data._layout._names import in_order, listed

# A file that is named so and is no shard has been lost, and is not just a note beside the others.
_SHARD_ENDINGS = re.compile(r"\.(zip|tar(\.\w+)?|t[gx]z|tbz2?|parquet|7z|rar)$", re.IGNORECASE)
# There may be one for each image, so these are not opened.
_NOTES = (".csv", ".json", ".txt", ".xml")
# A folder of shards may have a few pictures, such as those of its README.
_MOST_LOOSE_IMAGES = 8
# Workbooks and other documents are zips with one of these members.
_DOCUMENTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_KERAS_MODEL = {"config.json", "metadata.json", "model.weights.h5"}
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def open_container(path: Path) -> Container | None:
    """`None` for anything else, such as a table, an array or one image.

    `path` may be a pattern, such as `train-*.tar` or `{000..009}.tar`.
    """
    real = Path(os.path.realpath(path))
    if path.is_dir():
        return _in_folder(real)
    if path.exists():
        return _joined(real, path.parent, [path.name], is_strict=False)
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern, folder = path.relative_to(folder).as_posix(), Path(os.path.realpath(folder))
    if not (re.search(r"[*?[]", pattern) or _BRACES.search(pattern)):
        return None
    names = {name for each in _spelled_out(pattern) for name in _matches(folder, each)}
    if found := _joined(folder / pattern, folder, names):
        return found
    raise ValueError(f"{_no_shard(folder / min(names))} For loose images, give their folder.")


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
    found = _joined(root, root, others)
    if found and loose:
        notes.warn(
            f"Read the archives in {root}, and left out the loose images {listed(sorted(loose))}."
        )
    return found or Folder(root)


def _joined(
    root: Path, folder: Path, names: Iterable[str], is_strict: bool = True
) -> Container | None:
    shards = {}
    for name in sorted(names, key=in_order):
        if shard := _shard(folder / name):
            shards[name] = shard
        elif is_strict and _SHARD_ENDINGS.search(name):
            raise ValueError(_no_shard(folder / name))
    tables = {name: x for name, x in shards.items() if isinstance(x, Parquet)}
    columns = list(dict.fromkeys(name for x in tables.values() for name in x.image_columns))
    for name, table in tables.items():
        table.image_columns = columns
        # It only describes the others.
        if set(columns).isdisjoint(table.headings):
            del shards[name]
    if len({x.is_tree for x in shards.values()}) > 1:
        raise ValueError(
            f"{root} has images both in archives and in parquet files. Give a pattern for one "
            f'kind, such as "{folder}/**/*.parquet".'
        )
    return Packed(root, shards) if shards else None


def _shard(path: Path) -> Shard | None:
    if is_tar(path, start := _start(path)):
        return Tar(path)
    if start.startswith(_zip.MAGIC) and path.suffix.lower() != ".npz":
        names = set(_zip.names_in(path))
        return None if names & _DOCUMENTS or names >= _KERAS_MODEL else _zip.Zip(path)
    return Parquet(path) if is_parquet(start) else None


def _start(path: Path) -> bytes:
    """Nothing, for what cannot be read. Opening a pipe would wait for ever."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(file_kinds.ENOUGH_BYTES)


def _no_shard(path: Path) -> str:
    kind = file_kinds.describe_file(path) if path.is_file() else "not an ordinary file"
    return f"{path} is {kind}. Expected a zip, a tar archive or a parquet file of images."


def _matches(folder: Path, pattern: str) -> list[str]:
    try:
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    except RecursionError:
        raise too_deep(folder) from None
    # A link that leads nowhere is kept, so that it is reported.
    if files := [Path(name).as_posix() for name in names if not (folder / name).is_dir()]:
        return files
    raise FileNotFoundError(f"No file matches {folder / pattern}.")


def _spelled_out(pattern: str) -> Iterator[str]:
    if (found := _BRACES.search(pattern)) is None:
        yield pattern
        return
    first, last, choices = found.groups()
    if choices is None:
        low, high = sorted((int(first), int(last)))
        texts = (f"{number:0{min(len(first), len(last))}}" for number in range(low, high + 1))
    for text in texts if choices is None else choices.split(","):
        yield from _spelled_out(pattern[: found.start()] + text + pattern[found.end() :])
