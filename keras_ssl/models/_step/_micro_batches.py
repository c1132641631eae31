"""The whole batch's gradient in the memory of a part, by gradient caching (Gao et al., 2021)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
from keras import ops, tree

from keras_ssl._backend import backend
from keras_ssl._backend.interface import sandbox
from keras_ssl._maths import Tensor
from keras_ssl._maths.rows import larger
from keras_ssl.layers import Augmenter
from keras_ssl.models._step import _views
from keras_ssl.models._step._passes import Outcome, WholeBatch, loss_scale


@dataclasses.dataclass
class MicroBatches(WholeBatch):
    """Runs the network on `size` rows of each device at a time, and the loss once on all rows."""

    size: int

    def outcome(self, model: keras.Model, batch: dict[str, Tensor]) -> Outcome:
        if self._fits(model, batch):
            return super().outcome(model, batch)
        embedded = _Parts(model, batch["image"], self._rows(), training=False).embed()
        return model._loss_of(tree.map_structure(backend.gather, embedded), batch, False)

    def gradients(self, model: keras.Model, batch: dict[str, Tensor]) -> tuple[list[Any], Outcome]:
        if self._fits(model, batch):
            return super().gradients(model, batch)
        parts, scale = _Parts(model, batch["image"], self._rows(), training=True), loss_scale(model)
        embedded = parts.embed()

        def objective(flat: list[Tensor]) -> tuple[Tensor, Outcome]:
            gathered = tree.pack_sequence_as(embedded, [backend.gather(x) for x in flat])
            outcome = model._loss_of(gathered, batch, True)
            return outcome.terms["loss"] * scale, outcome

        # Weights that the loss reads itself get that part of their gradient here.
        found = backend.differentiate(model, objective, tree.flatten(embedded))
        through_network = parts.pull_back(found.of_inputs)
        parts.move_statistics()
        return list(map(_add, found.of_weights, through_network)), found.results

    def _rows(self) -> int:
        return self.size * backend.devices_per_replica()

    def _fits(self, model: keras.Model, batch: dict[str, Tensor]) -> bool:
        # Replicas must all go the same way, and their shares of a batch may differ.
        count = batch["image"].shape[0]
        return backend.replicas(model) == 1 and count is not None and count <= self._rows()


class _Parts:
    """A replica's rows, cut into full parts and a last one, which may be shorter.

    The last part runs first, outside the loop, which it gives the shapes of its results.
    """

    def __init__(self, model: keras.Model, images: Tensor, size: int, training: bool) -> None:
        self._model, self._size, self._training = model, size, training
        self._count = ops.shape(images)[0]
        # Not all layers can take no rows, so an empty share runs on one that counts for nothing.
        self._length = larger(self._count, 1)
        self._full = (self._length - 1) // size
        self._last = ops.arange(self._length - self._full * size, dtype="int32") + self._full * size
        self._first_row = backend.first_row(images)
        self._views_of = self._view_maker(self._never_empty(images))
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

        def add_part(index: Tensor, state: tuple[Any, Any]) -> tuple[Any, Any]:
            rows = self._rows(index)
            embedded, moves = run(index, rows)
            return (
                tree.map_structure(
                    lambda all, part: ops.scatter_update(all, rows[:, None], part),
                    state[0],
                    embedded,
                ),
                {place: state[1][place] + move for place, move in moves.items()},
            )

        def padded(x: Tensor) -> Tensor:
            room = ops.zeros((self._full * self._size, *x.shape[1:]), x.dtype)
            return ops.concatenate([room, x])

        last, moves = run(self._full, self._last)
        start = tree.map_structure(padded, last), moves
        embedded, self._moves = backend.repeat(self._full, add_part, start)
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

        def add_part(index: Tensor, total: dict[int, Tensor]) -> dict[int, Tensor]:
            return {place: total[place] + g for place, g in run(index, self._rows(index)).items()}

        total = backend.repeat(self._full, add_part, run(self._full, self._last))
        return [total.get(place) for place in range(len(self._model.trainable_variables))]

    def move_statistics(self) -> None:
        """Moves batch norm's statistics, and any such state, once: by the mean over all parts."""
        count, *moves = backend.add_up([ops.cast(self._count, "float32"), *self._moves.values()])
        for place, move in zip(self._moves, moves, strict=True):
            variable = self._state[place]
            mean = (
                move / count
                if keras.backend.is_float_dtype(variable.dtype)
                else ops.round(move / count)
            )
            variable.assign_add(ops.cast(mean, variable.dtype))

    def _rows(self, index: Tensor) -> Tensor:
        return index * self._size + ops.arange(self._size, dtype="int32")

    def _embed(self, index: Tensor, rows: Tensor) -> Any:
        """Both passes over a part make the same draws."""
        model = self._model
        model._reseed(part=index)
        # No replica may wait for another inside the loop, since their counts of parts may differ.
        first_row = self._first_row + index * self._size
        with _views.starting_at(first_row, is_micro_batch=True), model._running(synchronized=False):
            return model._embed(self._views_of(rows), self._training)

    def _view_maker(self, images: Tensor) -> Callable[[Tensor], list[Tensor]]:
        model = self._model
        if all(isinstance(augmenter, Augmenter) for augmenter in model.augmenters):
            return lambda rows: model._views_of(_take(images, rows))
        # Other layers may not repeat their draws, so their views are made once and kept.
        with _views.starting_at(self._first_row):
            views = model._views_of(images)
        return lambda rows: [_take(view, rows) for view in views]

    def _never_empty(self, x: Tensor) -> Tensor:
        x = ops.convert_to_tensor(x, sparse=False)
        if isinstance(self._count, int) and self._count:
            return x
        return ops.concatenate([x, ops.zeros((self._length - self._count, *x.shape[1:]), x.dtype)])


def _take(x: Tensor, rows: Tensor) -> Tensor:
    return backend.spread(ops.take(x, rows, axis=0))


def _add(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return b if a is None else a if b is None else ops.convert_to_tensor(a, sparse=False) + b
