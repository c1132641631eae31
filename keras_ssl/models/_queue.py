"""A memory of earlier batches' rows."""

from typing import Any

import keras
from keras import ops

from keras_ssl._backend import replicas
from keras_ssl._base import checks
from keras_ssl._maths import Tensor, rows


class Queue(keras.Variable):
    """A weight that holds the latest rows, newest first. It starts as random unit vectors.

    Make it in a method's `build`, read it as any tensor in `objective`, and `push` in
    `after_step`. It is saved with the method, and no gradient moves it.

    Args:
        size: The number of rows.
        width: The length of each.
        name: The weight's name.

    Example:

    >>> queue = kssl.models.Queue(3, 2)
    >>> queue.push(np.ones((2, 2)))
    >>> queue.push(np.zeros((1, 2)))
    >>> queue.numpy()[:, 0].tolist()
    [0.0, 1.0, 1.0]
    """

    def __init__(self, size: int, width: int, name: str = "queue") -> None:
        normal = keras.initializers.RandomNormal()

        def unit_vectors(shape: tuple[int, int], dtype: Any = None) -> Tensor:
            return rows.normalize(normal(shape, dtype))

        shape = checks.integer("size", size), checks.integer("width", width)
        super().__init__(unit_vectors, shape, "float32", trainable=False, autocast=False, name=name)

    def push(self, new_rows: Tensor) -> None:
        """Puts the (rows, width) of all replicas in front, and drops as many of the oldest."""
        new_rows = ops.cast(ops.convert_to_tensor(new_rows), self.dtype)
        if tuple(new_rows.shape[1:]) != self.shape[1:]:
            raise ValueError(
                f"The queue takes (rows, {self.shape[1]}). Received shape {tuple(new_rows.shape)}."
            )
        new_rows = replicas.gather(new_rows)
        # This needs no pointer, and suits a batch of any size.
        self.assign(ops.concatenate([new_rows, self.value])[: self.shape[0]])
