"""Keeps two jobs from writing the same file or folder."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

import filelock

from keras_ssl._base import writing

_P = ParamSpec("_P")
_R = TypeVar("_R")


@contextlib.contextmanager
def exclusive(path: Path, lock_file: Path | None = None) -> Iterator[None]:
    """Refuses to begin while another job writes `path`. A killed job holds no lock.

    The lock lies beside `path` by default, where all users and machines that write there see it.
    """
    target = path.expanduser().resolve()
    lock_file = lock_file or target.parent / f".{target.name}.lock"
    missing = [folder for folder in lock_file.resolve().parents if not folder.exists()]
    lock = filelock.FileLock(lock_file)
    try:
        with writing.explaining(path):
            lock.acquire(blocking=False)
    except filelock.Timeout:
        raise FileExistsError(
            f"Another job is writing {path}. Wait for it to end, or choose another --out."
        ) from None
    try:
        yield
    finally:
        # A job that was refused or failed leaves nothing behind.
        with contextlib.suppress(OSError):
            lock_file.unlink(missing_ok=True)
            for folder in missing:
                folder.rmdir()
        lock.release()


def holding(*names: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Makes a job `exclusive` for the paths that it takes as these arguments."""

    def decorate(job: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(job)
        def holder(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            given = inspect.signature(job).bind(*args, **kwargs).arguments
            with contextlib.ExitStack() as stack:
                for path in filter(None, map(given.get, names)):
                    stack.enter_context(exclusive(Path(path)))
                return job(*args, **kwargs)

        return holder

    return decorate


def exclusive_folder(folder: Path) -> contextlib.AbstractContextManager[None]:
    """The lock lies inside, since the folder's parent may not be the user's to write."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose a folder.")
    return exclusive(folder, folder / ".lock")
