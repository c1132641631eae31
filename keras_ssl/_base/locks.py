"""Keeps two jobs from writing the same file or folder."""

import contextlib
import errno
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

import filelock

from keras_ssl._base import notes, run_folder, writing

_P = ParamSpec("_P")
_R = TypeVar("_R")
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)
_SILENT_SECONDS = 10


def _acquired(lock_file: Path, timeout: float) -> filelock.BaseFileLock:
    lock: filelock.BaseFileLock = filelock.FileLock(lock_file)
    try:
        lock.acquire(timeout)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # This lock is held for as long as its file exists, and the attempt above left one.
        lock = filelock.SoftFileLock(f"{lock_file}.soft")
        lock.acquire(timeout)
    return lock


@contextlib.contextmanager
def waiting(lock_file: Path, blocking: bool = True) -> Iterator[None]:
    """Begins once no other job holds `lock_file`. Unless `blocking`, that is a `TimeoutError`."""
    try:
        lock = _acquired(lock_file, _SILENT_SECONDS * blocking)
    except filelock.Timeout as held:
        if not blocking:
            raise
        notes.logger.warning(f"Waiting for the job that holds {held.lock_file}.")
        lock = _acquired(lock_file, -1)
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def exclusive(path: Path, lock_file: Path | None = None) -> Iterator[None]:
    """Refuses to begin while another job writes `path`, and removes what a killed one left.

    The lock lies beside `path` by default, where all users and machines that write there see it.
    """
    target, is_beside = path.expanduser().resolve(), lock_file is None
    lock_file = lock_file or target.parent / f".{target.name}.lock"
    missing = [folder for folder in lock_file.resolve().parents if not folder.exists()]
    with writing.explaining(path):
        try:
            # Not at once: the first try may only clear away the soft lock of a killed job.
            lock = _acquired(lock_file, 0.2)
        except filelock.Timeout as held:
            raise FileExistsError(
                f"Another job is writing {path}. Wait for it to end, or choose another --out. If "
                f"it has ended on another machine, delete {held.lock_file}."
            ) from None
    try:
        if is_beside:
            writing.discard_partial(path.expanduser())
        yield
    finally:
        # A job that was refused or failed leaves nothing behind.
        with contextlib.suppress(OSError):
            lock_file.unlink(missing_ok=True)
        lock.release()
        with contextlib.suppress(OSError):
            for folder in missing:
                folder.rmdir()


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


@contextlib.contextmanager
def exclusive_folder(folder: Path) -> Iterator[None]:
    """The lock lies inside, since the folder's parent may not be the user's to write."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose a folder.")
    with exclusive(folder, folder / ".lock"):
        for inner in (folder, folder / run_folder.CHECKPOINTS):
            for path in writing.unfinished(inner):
                # Under the file's own lock, as an export may be writing into this folder now.
                with contextlib.suppress(OSError), exclusive(path):
                    pass
        yield
