"""Compiles a step with XLA where that works."""

import itertools
from collections.abc import Callable
from typing import Any

import keras

from keras_ssl._backend import backend
from keras_ssl._backend.interface import Function
from keras_ssl._base import notes


def with_fallback(
    model: keras.Model, compiled: Function, remake: Callable[[], Function]
) -> Function:
    """`compiled`, unless XLA refuses it. Then the model goes on without XLA."""

    def function(*args: Any) -> Any:
        *state, batches = args
        look, first_try, second_try = itertools.tee(batches, 3)
        # An error in the data is of the same type as XLA's, and must not pass for one.
        next(look)
        try:
            return compiled(*state, first_try)
        except backend.compile_errors:
            model.jit_compile = False
        # A mistake that has nothing to do with XLA is raised here, without the warning.
        result = remake()(*state, second_try)
        notes.warn(
            "XLA cannot compile a layer, the augmenter or the loss, so training goes on without "
            "it, which may be slower. Pass `jit_compile=True` to see why."
        )
        return result

    return function
