"""Writes files whole or not at all."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from keras_ssl._base import file_kinds

FORMAT = 1
# Without the byte order mark, Excel reads other scripts as Latin letters. Files that programs
# read are plain UTF-8, since the mark would become part of their first heading.
FOR_SPREADSHEETS = "utf-8-sig"
_PARTIAL, _FOLDER = ".partial-", "~"


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write a file to, which then replaces `path`."""
    # Keras insists on the suffix.
    partial = path.with_name(_PARTIAL + path.name)
    try:
        with explaining(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields a path at which to make a folder, which then replaces `path`."""
    with explaining(path), scratch_folder(path) as scratch:
        yield scratch / "new"
        if path.exists():
            path.rename(scratch / "old")
        (scratch / "new").rename(path)


@contextlib.contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """An empty folder beside `path`, for the job that holds its lock."""
    _discard_scratch(path)
    _scratch_of(path).mkdir(parents=True)
    try:
        yield _scratch_of(path)
    finally:
        _discard_scratch(path)


def _scratch_of(path: Path) -> Path:
    return path.parent / f"{_PARTIAL}{path.name}{_FOLDER}"


def _discard_scratch(path: Path) -> None:
    scratch = _scratch_of(path)
    # A job that ended between its two renamings left the only copy here.
    if os.path.lexists(scratch / "old") and not path.exists():
        (scratch / "old").rename(path)
    shutil.rmtree(scratch, ignore_errors=True)


def discard_partial(path: Path) -> None:
    """Removes what a killed job wrote of `path`. Call it only under that path's lock."""
    with contextlib.suppress(OSError):
        _discard_scratch(path)
        (path.parent / (_PARTIAL + path.name)).unlink()


def unfinished(folder: Path) -> list[Path]:
    """The paths in `folder` that a job, live or killed, has begun to write."""
    names = [each.name.removeprefix(_PARTIAL) for each in folder.glob(f"{_PARTIAL}?*")]
    return [folder / name.removesuffix(_FOLDER) for name in names]


def append_text(path: Path, text: str) -> None:
    with explaining(path), path.open("a", encoding="utf-8", newline="") as file:
        file.write(text)


@contextlib.contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Without a number it is one of our own messages, from inside the block.
        if error.errno is None:
            raise
        raise OSError(
            f"Cannot write {path}: {error.strerror}. Earlier files are intact. Free some space or "
            "fix the permissions; a run that had started can then be resumed."
        ) from error


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise FileExistsError(f"{path} is a folder. Choose a file name.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass --overwrite.")


def check_ours(path: Path, mark: bytes) -> None:
    """A file that is cheap to make again may be replaced, if its start shows that we made it."""
    if path.is_file():
        with path.open("rb") as file:
            if mark not in file.read(1024):
                raise FileExistsError(
                    f"{path} exists, and keras-ssl did not write it. Choose another name."
                )


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="")


def write_json(path: Path, content: Mapping[str, Any], indent: int | None = 2) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=indent) + "\n")


def write_toml(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, tomli_w.dumps({"format": FORMAT, **content}))


def read_json(path: Path) -> dict[str, Any]:
    return parse_json(path.read_bytes(), path)


def parse_json(text: bytes, where: object) -> dict[str, Any]:
    try:
        content = json.loads(text)
        version = content.get("format")
    except (ValueError, AttributeError, RecursionError) as error:
        kind = file_kinds.describe(text[: file_kinds.ENOUGH_BYTES])
        # Only a place in the text helps. The other errors speak of bytes or of Python.
        has_place = kind == file_kinds.TEXT and isinstance(error, json.JSONDecodeError)
        found = f" ({error})" if has_place else f", and it is {kind}"
        raise ValueError(f"{where} is damaged: expected a JSON object{found}.") from error
    check_format(version, where)
    return content


def check_format(version: Any, where: object, newest: int = FORMAT) -> None:
    if version not in range(1, newest + 1):
        is_newer = isinstance(version, int) and version > newest
        raise ValueError(
            f"{where} has format {version!r}, and this version of keras-ssl reads format {newest}. "
            + ("Upgrade keras-ssl." if is_newer else "It is another kind of file, or was edited.")
        )


def text_cell(text: str) -> str:
    """A CSV cell that a spreadsheet does not run as a formula."""
    return f"'{text}" if is_formula(text) else text


def is_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def way_to(path: Path, folder: Path) -> str | None:
    """For a file that may be shared. The way to what is far off would spell out the user's disk."""
    common = [x for x in (path.resolve(), *path.resolve().parents) if folder.is_relative_to(x)]
    if not common or (len(common[0].parts) < 3 and common[0] != path.resolve()):
        return None
    return Path(os.path.relpath(path.resolve(), folder)).as_posix()
