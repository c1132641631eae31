"""What the training step needs from a backend, with the answers for a single replica."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import keras

from keras_ssl._maths import Tensor


class Trainee(Protocol):
    """The model, as a step sees it."""

    optimizer: keras.optimizers.Optimizer
    trainable_variables: list[keras.Variable]
    non_trainable_variables: list[keras.Variable]
    metrics_variables: list[keras.Variable]

    def _measure(self, data: Any, training: bool) -> tuple[Tensor, Any]:
        """The global loss, and the tensors that `_conclude` needs."""

    def _conclude(self, results: Any, training: bool) -> dict[str, Tensor]:
        """Updates the state that no gradient moves, and returns the logs."""


class Backend:
    def train_step(self, model: Trainee, *args: Any) -> Any:
        raise NotImplementedError(
            f"The {keras.backend.backend()} backend cannot train. "
            "Set KERAS_BACKEND to tensorflow, jax or torch."
        )

    def test_step(self, model: Trainee, *args: Any) -> Any:
        return model._conclude(model._measure(*args, False)[1], False)  # type: ignore[call-arg]

    def scope(self, model: keras.Model) -> contextlib.AbstractContextManager[Any]:
        """Where variables of `model` are created."""
        return contextlib.nullcontext()

    def replicas(self, model: keras.Model) -> int:
        """How many copies of the step run side by side."""
        return 1

    def running(self, layers: Sequence[keras.Layer]) -> contextlib.AbstractContextManager[None]:
        """Surrounds the forward pass. Inside it, batch norm uses the global batch."""
        return contextlib.nullcontext()

    def gather(self, x: Tensor) -> Tensor:
        """The rows of all replicas, in order. Gradients flow back through it."""
        return x

    def first_row(self, x: Tensor) -> int | Tensor:
        """The place of this replica's first row in the global batch."""
        return 0

    def replica(self) -> int | Tensor:
        return 0

    def feed(self, batches: Callable[[], Iterator[tuple[Any, ...]]]) -> Any:
        """What `fit` takes for an endless stream of equally shaped batches."""
        return batches()
