"""Checkpoints by name, and what they and the monitor may cost."""

import json
import shutil
import time

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl.runs._training import _checkpoint, _stopwatch, _variables
from tests import parts


def test_names_tell_the_place_and_do_not_depend_on_earlier_models():
    optimizer = lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam())  # noqa: E731
    first, second = (parts.model("moco", optimizer=optimizer()) for _ in range(2))
    names = _variables.named(first)
    assert list(names) == list(_variables.named(second))
    assert len(names) == len([*first.weights, *first.optimizer.variables, *first.metrics_variables])
    assert names["model/queue"] is first.queue
    assert names["model/backbone/conv2d/kernel"] is first.backbone.weights[0]
    assert names["optimizer/backbone/conv2d/kernel/momentum"].shape == (3, 3, 3, 12)
    assert {"model/clock/step", "log/info_nce/total", "optimizer/dynamic_scale"} < set(names)


def test_weights_of_one_path_keep_their_own_slots():
    twins = [keras.Sequential([keras.layers.Dense(n, name="same")], name=f"h{n}") for n in (5, 3)]
    model = kssl.models.SimCLR(parts.backbone(), twins)
    model.compile()
    names = _variables.named(model)
    for name, weight in names.items():
        if name.startswith("model/") and weight.trainable:
            assert names[f"{name.replace('model', 'optimizer', 1)}/velocity"].shape == weight.shape


def test_the_order_in_the_file_does_not_matter_and_a_misfit_is_named():
    model = parts.model()
    arrays = {name: x + 1 for name, x in _variables.snapshot(model).items()}
    _variables.restore(model, dict(reversed(arrays.items())))
    np.testing.assert_equal(_variables.snapshot(model), arrays)
    del arrays["model/backbone/batchnormalization/gamma"]
    with pytest.raises(ValueError, match=r"gamma: missing in the checkpoint, \(12,\) in the model"):
        _variables.restore(model, arrays)


def test_a_newer_format_is_refused(trained, tmp_path, monkeypatch):
    run = shutil.copytree(trained, tmp_path / "run")
    saved = _checkpoint.read(run)
    assert saved.format == 2
    with monkeypatch.context() as patch:
        patch.setattr(_checkpoint, "FORMAT", 3)
        _checkpoint.write(run, saved.state, saved.arrays)
    with pytest.raises(ValueError, match=r"has format 3.*Upgrade"):
        kssl.runs.resume(run)


def test_a_run_books_its_time(trained):
    seconds = json.loads((trained / "timing.json").read_text())["seconds"]
    assert list(seconds) == ["first_step", "steps", "checkpoints", "monitor"]
    assert min(seconds.values()) > 0


@pytest.mark.parametrize(
    ("epoch", "costs", "least"),
    [
        (2.0, {"checkpoints": 0.3, "monitor": 0.8}, 4),
        (2.0, {"checkpoints": 0.01, "monitor": 0.01}, 90),
        (600.0, {"checkpoints": 1.0, "monitor": 5.0}, 90),
    ],
)
def test_upkeep_stays_under_a_twentieth_and_is_done_when_cheap(epoch, costs, least, monkeypatch):
    now, state, done = [0.0], _checkpoint.State({}), dict.fromkeys(costs, 0)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    stopwatch = _stopwatch.Stopwatch(state)
    stopwatch.switch(_stopwatch.STEPS)
    for number in range(101):
        now[0] += epoch * (number > 0)
        stopwatch.switch(_stopwatch.STEPS)
        for activity, cost in costs.items():
            if number in (0, 100) or stopwatch.affords(activity, number / 100):
                with stopwatch.pausing_for(activity):
                    now[0] += cost
                done[activity] += 1
    assert state.spent["steps"] == pytest.approx(100 * epoch)
    assert state.spent["checkpoints"] + state.spent["monitor"] < 0.05 * 100 * epoch
    assert min(done.values()) >= least
