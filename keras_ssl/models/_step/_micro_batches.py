"""The whole batch's gradient in the memory of a part, by gradient caching (Gao et al., 2021)."""

import dataclasses
from typing import Any

import keras
from keras import ops, tree

from keras_ssl._backend import backend
from keras_ssl._maths import Tensor
from keras_ssl.models._step._parts import Parts
from keras_ssl.models._step._passes import Outcome, WholeBatch, loss_scale


@dataclasses.dataclass
class MicroBatches(WholeBatch):
    """Runs the network on `size` rows of each device at a time, and the loss once on all rows."""

    size: int

    def outcome(self, model: keras.Model, batch: dict[str, Tensor]) -> Outcome:
        if self._fits(model, batch):
            return super().outcome(model, batch)
        embedded = Parts(model, batch, self._rows(), training=False).embed()
        return model._loss_of(tree.map_structure(backend.gather, embedded), batch, False)

    def gradients(self, model: keras.Model, batch: dict[str, Tensor]) -> tuple[list[Any], Outcome]:
        if self._fits(model, batch):
            return super().gradients(model, batch)
        parts, scale = Parts(model, batch, self._rows(), training=True), loss_scale(model)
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


def _add(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return b if a is None else a if b is None else ops.convert_to_tensor(a, sparse=False) + b
