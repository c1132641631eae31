"""Runs the network on a replica's rows a part at a time, forwards and backwards."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops, tree

from keras_ssl._backend import backend
from keras_ssl._backend.interface import Function, sandbox
from keras_ssl._maths import Tensor
from keras_ssl._maths.rows import larger
from keras_ssl.layers import Augmenter
from keras_ssl.models._step import _views


class Parts:
    """A replica's rows, cut into parts of one size and perhaps a shorter one."""

    def __init__(
        self, model: keras.Model, batch: dict[str, Tensor], size: int, training: bool
    ) -> None:
        images = batch["image"]
        self._model, self._size, self._training = model, size, training
        self._count = ops.shape(images)[0]
        # Not all layers can take no rows, so an empty share runs on one that counts for nothing.
        self._length = larger(self._count, 1)
        self._first_row = backend.first_row(images)
        self._views_of = self._view_maker(_views.columns_of(batch))
        self._state = [v for v in model.non_trainable_variables if not _views.is_random_state(v)]
        # By place in `_state`: how far each part would move the variable, times its rows.
        self._moves: dict[int, Tensor] = {}

    def embed(self) -> Any:
        """The outputs of all rows, with nothing kept for a gradient."""

        def run(index: Tensor, rows: Tensor) -> tuple[Any, dict[int, Tensor]]:
            with sandbox(self._model):
                before = [variable.value for variable in self._state]
                embedded = self._embed(index, rows)
                after = [variable.value for variable in self._state]
            weight = ops.sum(ops.cast(rows < self._count, "float32"))
            return embedded, {
                place: ops.cast(new - old, "float32") * weight
                for place, (old, new) in enumerate(zip(before, after, strict=True))
                if new is not old
            }

        def start(result: Any) -> Any:
            outputs = tree.map_structure(lambda x: _zeros(x, self._length), result[0])
            return outputs, {i: ops.zeros(self._state[i].shape, "float32") for i in result[1]}

        def add(state: Any, rows: Tensor, result: Any) -> Any:
            def write(whole: Tensor, part: Tensor) -> Tensor:
                return ops.scatter_update(whole, rows[:, None], part)

            return tree.map_structure(write, state[0], result[0]), _sums(state[1], result[1])

        embedded, self._moves = self._over_all(run, start, add)
        return tree.map_structure(lambda x: x[: self._count], embedded)

    def pull_back(self, of_outputs: list[Tensor | None]) -> list[Tensor | None]:
        """The weights' gradients, from those of the flattened outputs."""
        given = {i: self._never_empty(g) for i, g in enumerate(of_outputs) if g is not None}

        def run(index: Tensor, rows: Tensor) -> dict[int, Tensor]:
            def objective(_: list[Tensor]) -> tuple[Tensor, None]:
                with sandbox(self._model):
                    flat = tree.flatten(self._embed(index, rows))
                return sum(ops.sum(flat[i] * _take(g, rows)) for i, g in given.items()), None

            found = backend.differentiate(self._model, objective).of_weights
            return {
                place: ops.convert_to_tensor(gradient, sparse=False)
                for place, gradient in enumerate(found)
                if gradient is not None
            }

        weights = self._model.trainable_variables
        total = self._over_all(
            run,
            lambda result: {i: ops.zeros(weights[i].shape, weights[i].dtype) for i in result},
            lambda state, _, result: _sums(state, result),
        )
        return [total.get(place) for place in range(len(weights))]

    def move_statistics(self) -> None:
        """Moves batch norm's statistics, and any such state, once: by the mean over all parts."""
        count, *moves = backend.add_up([ops.cast(self._count, "float32"), *self._moves.values()])
        for place, move in zip(self._moves, moves, strict=True):
            variable = self._state[place]
            is_float = keras.backend.is_float_dtype(variable.dtype)
            mean = move / count if is_float else ops.round(move / count)
            variable.assign_add(ops.cast(mean, variable.dtype))

    def _over_all(self, run: Function, start: Function, add: Function) -> Any:
        """`state = add(state, rows, run(index, rows))` for each part, from `start(result)`."""
        size, length = self._size, self._length

        def rows(index: Tensor, count: int | Tensor = size) -> Tensor:
            return index * size + ops.arange(count, dtype="int32")

        def run_full(index: Tensor) -> Any:
            return run(index, rows(index))

        def add_full(state: Any, index: Tensor, result: Any) -> Any:
            return add(state, rows(index), result)

        if isinstance(length, int) and length % size == 0:
            return backend.reduce(length // size, run_full, start, add_full)
        # The last part has a shape of its own, so the network is traced once more for it.
        full = (length - 1) // size
        last = rows(full, length - full * size)
        result = run(full, last)
        state = add(start(result), last, result)
        return backend.repeat(full, lambda i, state: add_full(state, i, run_full(i)), state)

    def _embed(self, index: Tensor, rows: Tensor) -> Any:
        """Both passes over a part make the same draws."""
        model = self._model
        model._reseed(part=index)
        # No replica may wait for another inside the loop, since their counts of parts may differ.
        first_row = self._first_row + index * self._size
        with _views.starting_at(first_row, is_micro_batch=True), model._running(synchronized=False):
            return model._embed(self._views_of(rows), self._training)

    def _view_maker(self, columns: dict[str, Tensor]) -> Callable[[Tensor], list[Tensor]]:
        model, columns = self._model, {name: self._never_empty(x) for name, x in columns.items()}
        if all(isinstance(augmenter, Augmenter) for augmenter in model.augmenters):
            return lambda rows: model._views_of(
                **{name: _take(x, rows) for name, x in columns.items()}
            )
        # Other layers may not repeat their draws, so their views are made once and kept.
        with _views.starting_at(self._first_row):
            views = model._views_of(**columns)
        return lambda rows: [_take(view, rows) for view in views]

    def _never_empty(self, x: Tensor) -> Tensor:
        x = ops.convert_to_tensor(x, sparse=False)
        if isinstance(self._count, int) and self._count:
            return x
        return ops.concatenate([x, _zeros(x, self._length - self._count)])


def _take(x: Tensor, rows: Tensor) -> Tensor:
    return backend.spread(ops.take(x, rows, axis=0))


def _zeros(like: Tensor, rows: int | Tensor) -> Tensor:
    return ops.zeros((rows, *like.shape[1:]), keras.backend.standardize_dtype(like.dtype))


def _sums(totals: dict[int, Tensor], parts: dict[int, Tensor]) -> dict[int, Tensor]:
    # A loop's state must keep its shape, which TensorFlow may not know of a gradient.
    return {i: total + ops.reshape(parts[i], total.shape) for i, total in totals.items()}
