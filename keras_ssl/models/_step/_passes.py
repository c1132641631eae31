"""The way from a batch to its loss and its gradient."""

from typing import Any, NamedTuple

import keras

from keras_ssl._backend import backend
from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._step import _views
from keras_ssl.models._step._terms import Terms


class Outcome(NamedTuple):
    """Of the global batch. `terms` includes their sum, `loss`."""

    terms: Terms
    outputs: list[Taps]


class WholeBatch:
    """Runs the network once, on all of a replica's rows."""

    def outcome(self, model: keras.Model, batch: dict[str, Tensor]) -> Outcome:
        return self._run(model, batch, training=False)

    def gradients(self, model: keras.Model, batch: dict[str, Tensor]) -> tuple[list[Any], Outcome]:
        scale = loss_scale(model)

        def objective(_: list[Tensor]) -> tuple[Tensor, Outcome]:
            outcome = self._run(model, batch, training=True)
            return outcome.terms["loss"] * scale, outcome

        found = backend.differentiate(model, objective)
        return found.of_weights, found.results

    def _run(self, model: keras.Model, batch: dict[str, Tensor], training: bool) -> Outcome:
        images = batch["image"]
        with _views.starting_at(backend.first_row(images)), model._running(synchronized=True):
            embedded = model._embed(model._views_of(**_views.columns_of(batch)), training)
            # Replicas meet at the gather, so none leaves this block while another runs layers.
            gathered = keras.tree.map_structure(backend.gather, embedded)
        return model._loss_of(gathered, batch, training)


def loss_scale(model: keras.Model) -> Tensor:
    """What the loss is multiplied by before its gradient is taken."""
    return model.optimizer.scale_loss(backend.share(keras.ops.ones(())))
