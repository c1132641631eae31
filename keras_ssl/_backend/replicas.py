"""Lets a part work on the whole batch, in a user's own step as in a method's."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import keras

from keras_ssl._backend import backend
from keras_ssl._maths import Tensor

_is_in_method = contextvars.ContextVar("is_in_method", default=False)


@contextlib.contextmanager
def in_method() -> Iterator[None]:
    """Surrounds a method's step, which gathers, scales and synchronizes for all its parts."""
    token = _is_in_method.set(True)
    try:
        yield
    finally:
        _is_in_method.reset(token)


def count() -> int:
    """The replicas among which the rows that a part is given now are divided."""
    return 1 if _is_in_method.get() else backend.side_by_side()


def gather(x: Tensor) -> Tensor:
    """The rows of all replicas, in order. Gradients flow back to each replica's own rows.

    With it, a loss of your own can compare images across devices. Every replica then computes the
    same loss, and the optimizer adds up their gradients. So write it as a `keras.losses.Loss` whose
    `call` gives a value for each row, which Keras averages and divides by the number of replicas.

    It changes nothing where the rows are whole already: on one device, on JAX and PyTorch, and in a
    method's hooks.

    Example:

    >>> class Spread(keras.losses.Loss):
    ...     def call(self, z1, z2):
    ...         z1, z2 = kssl.losses.gather(z1), kssl.losses.gather(z2)
    ...         return keras.ops.logsumexp(z1 @ keras.ops.transpose(z2), axis=1)
    >>> round(float(Spread()(np.zeros((2, 3)), np.zeros((2, 3)))), 3)
    0.693
    """
    return x if count() == 1 else backend.gather(keras.ops.convert_to_tensor(x))


def share(value: Tensor) -> Tensor:
    """Of a value of the whole batch, as Keras's own losses scale theirs."""
    return value if count() == 1 else value / count()


def first_row(x: Tensor) -> int | Tensor:
    return 0 if count() == 1 else backend.first_row(x)


def synchronizing(layers: Sequence[keras.Layer]) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if count() == 1 else backend.running(layers, synchronized=True)


def set_synchronized(layers: Sequence[keras.Layer], is_on: bool) -> None:
    """For good. A file with a synchronized batch norm loads on TensorFlow alone."""
    for layer in layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = is_on
