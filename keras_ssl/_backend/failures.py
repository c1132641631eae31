"""Says what to do about the errors of devices."""

import contextlib
import sys
from collections.abc import Iterator

from keras_ssl._backend import backend

_LESS_MEMORY = (
    "To train on the same batch in less memory, set `micro_batch_size`, or lower it: "
    "`model.compile(micro_batch_size=32)`, or `--micro-batch 32` on the command line."
)


@contextlib.contextmanager
def naming_remedies() -> Iterator[None]:
    """Adds the remedy to an error, which keeps its type for programs that catch it."""
    try:
        yield
    except Exception as error:
        if backend.is_out_of_memory(error):
            error.add_note(f"The device ran out of memory. {_LESS_MEMORY}")
        raise


@contextlib.contextmanager
def in_one_message() -> Iterator[None]:
    """Turns a backend's error for a full device or a lost worker into an `OSError`."""
    try:
        yield
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1][:300]
        if backend.is_out_of_memory(error):
            what = f"The device ran out of memory ({cause}). {_LESS_MEMORY}"
        elif _is_lost_worker(error):
            what = f"Training broke off, probably because a worker was lost ({cause})."
        else:
            raise
        raise OSError(f"{what} Any checkpoints are intact.") from error


def _is_lost_worker(error: Exception) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(
        error, tf.errors.AbortedError | tf.errors.CancelledError | tf.errors.UnavailableError
    )
