"""Says what to do about the errors of devices."""

import contextlib
import re
import sys
from collections.abc import Iterator

from keras_ssl._backend import backend

_LESS_MEMORY = (
    "To train on the same batch in less memory, set `micro_batch_size`, or lower it: "
    "`model.compile(micro_batch_size=32)`, or `--micro-batch 32` on the command line."
)
_SECOND_STRATEGY = re.compile(r"Shape mismatch in the collective|Collective instance \d+ expected")


@contextlib.contextmanager
def naming_remedies() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if backend.is_out_of_memory(error):
            # Of the same type, for programs that catch it.
            text = f"The device ran out of memory ({_cause(error)}). {_LESS_MEMORY}"
            raise backend.reworded(error, text) from error
        if _SECOND_STRATEGY.search(str(error)):
            raise ValueError(
                f"The replicas could not exchange their values ({_cause(error)}). TensorFlow "
                "cannot use a second `MirroredStrategy` for another model in one process. Restart "
                "the process, make one strategy, and build every model in its scope."
            ) from error
        if re.search("deterministic.* implementation", str(error), re.IGNORECASE):
            raise ValueError(
                f"An operation has no deterministic kernel on this GPU ({_cause(error)}). Set "
                "KERAS_SSL_DETERMINISTIC=0 to train with one whose results vary a little."
            ) from error
        raise


@contextlib.contextmanager
def in_one_message() -> Iterator[None]:
    """Turns a backend's error for a full device or a lost worker into an `OSError`."""
    try:
        yield
    except Exception as error:
        cause = _cause(error.__cause__ if _LESS_MEMORY in str(error) else error)
        if backend.is_out_of_memory(error):
            what = f"The device ran out of memory ({cause}). {_LESS_MEMORY}"
        elif _is_lost_worker(error):
            what = f"Training broke off, probably because a worker was lost ({cause})."
        else:
            raise
        raise OSError(f"{what} Any checkpoints are intact.") from error


def _cause(error: BaseException | None) -> str:
    lines = [line for line in str(error).splitlines() if line.strip() and "[[" not in line]
    telling = [
        line for line in lines if re.search("OOM|of memory|allocate|EXHAUSTED|collective", line)
    ]
    return (telling[:1] or lines or [type(error).__name__])[-1].strip()[:300]


def _is_lost_worker(error: Exception) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(
        error, tf.errors.AbortedError | tf.errors.CancelledError | tf.errors.UnavailableError
    )
