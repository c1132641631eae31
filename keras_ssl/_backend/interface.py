"""What the training step needs from a backend, with the answers for a single replica."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import keras

from keras_ssl._maths import Tensor

# From one batch to its logs.
Step = Callable[[Any], dict[str, Tensor]]
# From a list of tensors to a number to differentiate, and any tensors beside it.
Objective = Callable[[list[Tensor]], tuple[Tensor, Any]]
Function = Callable[..., Any]

BATCHES_AHEAD = 2


class Gradients(NamedTuple):
    """A gradient is `None` where the backend knows that it is zero."""

    of_weights: list[Tensor | None]
    of_inputs: list[Tensor | None]
    # What the objective returned beside its value.
    results: Any


class Gpu(NamedTuple):
    name: str
    # NVIDIA's compute capability, or (0, 0) for another maker's.
    capability: tuple[int, ...]


class Backend:
    # What a step raises, before it changes anything, if XLA cannot compile it.
    compile_errors: tuple[type[Exception], ...] = ()

    def run_train_step(self, model: keras.Model, step: Step, *args: Any) -> Any:
        """Runs `step` on the arguments of Keras's `train_step`, and returns what Keras expects."""
        return step(*args)

    def run_test_step(self, model: keras.Model, step: Step, *args: Any) -> Any:
        return step(*args)

    def compiled_by_shape(self, model: keras.Model, step: Step) -> Callable[..., Any] | None:
        """A replacement for Keras's own XLA function, if that would hide the batch's size."""
        return None

    def differentiate(
        self, model: keras.Model, objective: Objective, inputs: Sequence[Tensor] = ()
    ) -> Gradients:
        """The gradients of `objective(inputs)`, for the trainable variables and the inputs."""
        raise NotImplementedError(
            f"The {keras.backend.backend()} backend cannot train. "
            "Set KERAS_BACKEND to tensorflow, jax or torch."
        )

    def apply(self, model: keras.Model, gradients: Sequence[Tensor | None]) -> None:
        """Updates the weights with the sum of all replicas' gradients."""
        model.optimizer.apply(list(gradients), model.trainable_variables)

    def repeat(self, count: int | Tensor, body: Callable[[Any, Any], Any], state: Any) -> Any:
        """`state = body(index, state)`, one pass after another, so that they share memory."""
        for index in range(count):
            state = body(index, state)
        return state

    def reduce(self, count: int, function: Function, start: Function, add: Function) -> Any:
        """`state = add(state, index, function(index))`, as in `repeat`, at least once.

        `start` makes the first state from the shapes of a result, and must not read its values.
        """
        result = function(0)
        state = add(start(result), 0, result)
        for index in range(1, count):
            state = add(state, index, function(index))
        return state

    def scope(self, model: keras.Model) -> contextlib.AbstractContextManager[Any]:
        """Where variables of `model` are created."""
        return contextlib.nullcontext()

    def replicas(self, model: keras.Model) -> int:
        """How many copies of the step run side by side."""
        return 1

    def side_by_side(self) -> int:
        """The same, of the step that is running now. Outside any, it is 1."""
        return 1

    def as_written(self, function: Function) -> Function:
        """Keeps a tracer from rewriting the source of a part that a user's step calls."""
        return function

    def is_distributed(self) -> bool:
        """Whether variables that are made now will be on several replicas."""
        return False

    def is_first_here(self) -> bool | Tensor:
        """Whether this is the first replica of its process."""
        return True

    def devices_per_replica(self) -> int:
        """How many devices share the rows of one copy of the step."""
        return 1

    def check_batch_size(self, size: int) -> None:
        """Refuses a batch that the devices of a replica cannot share."""
        if size % (devices := self.devices_per_replica()):
            raise ValueError(
                f"The {devices} devices must each get the same number of images, and a batch has "
                f"{size}. Set `batch_size` to a multiple of {devices}, such as "
                f"{max(size // devices, 1) * devices}."
            )

    def spread(self, x: Tensor) -> Tensor:
        """Deals the rows out to the devices of this replica."""
        return x

    def running(
        self, layers: Sequence[keras.Layer], synchronized: bool
    ) -> contextlib.AbstractContextManager[None]:
        """Surrounds the forward pass. If `synchronized`, batch norm uses all replicas' rows."""
        return contextlib.nullcontext()

    def share(self, loss: Tensor) -> Tensor:
        """The part of the global loss that this replica differentiates."""
        return loss

    def gather(self, x: Tensor) -> Tensor:
        """The rows of all replicas, in order. Gradients flow back through it."""
        return x

    def add_up(self, values: Sequence[Tensor]) -> list[Tensor]:
        """The sum of each value over all replicas."""
        return list(values)

    def first_row(self, x: Tensor) -> int | Tensor:
        """The place of this replica's first row in the global batch."""
        return 0

    def replica(self) -> int | Tensor:
        return 0

    def largest(self, team: Any, *values: float) -> list[float]:
        """The largest of each value over the processes of a model, or of a run's devices.

        Every process must call it.
        """
        return list(values)

    def feed(self, batch: Callable[[int], Any], first_step: int) -> Any:
        """What `fit` takes for `batch(first_step)` and all later ones, which have its shape."""
        return self.prefetched(map(batch, itertools.count(first_step)))

    def prefetched(self, batches: Iterator[Any]) -> Iterator[Any]:
        """A generator of the same batches, which another thread makes ahead of their turn."""

        def make() -> Any:
            batch = next(batches, None)
            return None if batch is None else self.send(batch)

        with ThreadPoolExecutor(1, "keras-ssl-batches") as thread:
            ahead = collections.deque(thread.submit(make) for _ in range(BATCHES_AHEAD))
            while (batch := ahead.popleft().result()) is not None:
                ahead.append(thread.submit(make))
                yield batch

    def send(self, batch: Any) -> Any:
        """Starts a batch's way to the device, where Keras would wait for it."""
        return batch

    def gpus(self) -> list[Gpu]:
        """Those that this process trains on."""
        return []

    def use_deterministic_kernels(self) -> bool:
        """For the rest of the process, before any device is used. Returns whether it could."""
        return True

    def allow_tf32(self, is_allowed: bool) -> None:
        """Whether a GPU may round float32 to 10 bits in its products, which it does by default."""

    def multiplies_exactly(self) -> bool:
        """Whether products of float32 matrices keep all their bits, as only CPUs' do by default."""
        return keras.distribution.list_devices()[0].startswith("cpu")

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError)

    def reworded(self, error: Exception, text: str) -> Exception:
        """An error of the same kind, with another message."""
        return MemoryError(text) if isinstance(error, MemoryError) else type(error)(text)


def sandbox(model: keras.Model) -> keras.StatelessScope:
    """A scope that starts from the variables' values, and keeps changes to itself."""
    return keras.StatelessScope([(v, v.value) for v in model.variables], collect_losses=True)
