"""One step, on any backend and any number of devices."""

from typing import Any

import keras

from keras_ssl._backend import backend, replicas
from keras_ssl._maths import rows
from keras_ssl.models._step import _feeding
from keras_ssl.models._step._passes import Outcome
from keras_ssl.models._step._terms import Terms


@replicas.in_method()
def train(model: keras.Model, data: Any) -> Terms:
    model._reseed()
    gradients, outcome = model._passes.gradients(model, batch := _feeding.unpack(data))
    backend.apply(model, gradients)
    model.after_step(outcome.outputs)
    model._clock.step.assign_add(1)
    model._planner.set_rate(model)
    return _log(model, outcome, batch)


@replicas.in_method()
def test(model: keras.Model, data: Any) -> Terms:
    model._reseed()
    batch = _feeding.unpack(data)
    return _log(model, model._passes.outcome(model, batch), batch)


def _log(model: keras.Model, outcome: Outcome, batch: dict[str, Any]) -> Terms:
    logs = model._log.update(outcome.terms, rows.count(next(iter(outcome.outputs[0].values()))))
    return logs | model._scores(outcome.outputs, batch.get("label"))
