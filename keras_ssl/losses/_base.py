"""What all the losses have in common."""

from typing import Any

import keras

from keras_ssl._backend import backend, replicas
from keras_ssl._maths import Tensor, rows


class BatchLoss(keras.losses.Loss):
    """A loss of a whole batch, made of named terms.

    It is computed in at least float32, on the rows of all replicas. Calling it gives this replica's
    share, as Keras's own losses do.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name)

    def terms(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """The weighted terms by name, for a log. Their sum is the loss of the whole batch."""
        raise NotImplementedError

    @backend.as_written
    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return replicas.share(sum(self.terms(*args, **kwargs).values()))

    def call(self, *args: Any, **kwargs: Any) -> Tensor:
        return self(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}

    def _pair(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        a, b = rows.widen(a), rows.widen(b)
        matrices = len(a.shape) == len(b.shape) == 2
        if not matrices or any(
            None not in sizes and sizes[0] != sizes[1]
            for sizes in zip(a.shape, b.shape, strict=True)
        ):
            raise ValueError(
                f"{type(self).__name__} expects two matrices of the same shape (batch, features), "
                f"with one image per row. Received shapes {tuple(a.shape)} and {tuple(b.shape)}."
            )
        return replicas.gather(a), replicas.gather(keras.ops.cast(b, a.dtype))
