"""One step, on any backend and any number of devices."""

from typing import Any

import keras

from keras_ssl._backend import backend
from keras_ssl._maths import rows
from keras_ssl.models._step import _feeding
from keras_ssl.models._step._passes import Outcome
from keras_ssl.models._step._terms import Terms


def train(model: keras.Model, data: Any) -> Terms:
    model._reseed()
    gradients, outcome = model._passes.gradients(model, _feeding.unpack(data))
    backend.apply(model, gradients)
    model.after_step(outcome.outputs)
    model._clock.step.assign_add(1)
    model._planner.set_rate(model)
    return _log(model, outcome)


def test(model: keras.Model, data: Any) -> Terms:
    model._reseed()
    return _log(model, model._passes.outcome(model, _feeding.unpack(data)))


def _log(model: keras.Model, outcome: Outcome) -> Terms:
    return model._log.update(outcome.terms, rows.count(next(iter(outcome.outputs[0].values()))))
