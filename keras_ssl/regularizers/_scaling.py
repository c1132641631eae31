"""Scales a penalty for the way in which Keras will add it to the loss."""

import sys
import traceback

import keras
from keras import ops

from keras_ssl._backend import backend, replicas
from keras_ssl._maths import Tensor, rows


def scaled(value: Tensor, regularizer: object, given: Tensor) -> Tensor:
    """`value` is of the whole batch, and `given` has this replica's rows."""
    is_of_activity, is_added = _use_of(regularizer)
    if not (is_of_activity or is_added):
        return replicas.share(value)
    # `compute_loss` divides what went to `add_loss` by the number of replicas.
    own, weight = rows.count(rows.widen(given)), 1.0
    if replicas.count() > 1:
        if is_of_activity:
            # A replica with no rows will give 0, and the others make up for it.
            weight = replicas.count() * own / backend.add_up([own])[0]
        # The replicas of a process append to one list of losses, so only the first adds the value.
        fixed = ops.stop_gradient(value)
        value = weight * (value - fixed) + fixed * ops.cast(backend.is_first_here(), value.dtype)
    # Keras takes an activity penalty for a sum over the rows, and divides it by their number.
    return value * own if is_of_activity else value


def _use_of(regularizer: object) -> tuple[bool, bool]:
    """Whether it is an activity regularizer now, and whether its caller uses `add_loss`.

    Keras scales those two in its own ways, and tells a regularizer nothing of where it is used.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "__call__" and frame.f_globals is _OF_LAYERS:
            return frame.f_locals["self"].activity_regularizer is regularizer, False
        if "add_loss" in frame.f_code.co_names:
            return False, True
    return False, False


_OF_LAYERS = vars(sys.modules[keras.Layer.__module__])
