"""The number of devices does not change the result."""

import json

import numpy as np
import pytest

from tests import parts

TRAPS = [
    "plain",
    "clipped",
    "augmented",
    "default",
    "keras_loss",
    "overflow",
    "streamed",
    "parts",
    "masked_parts",
    "normalized_parts",
]
ON_WORKERS = ["simclr", "moco", "clipped", "overflow", "streamed", "parts"]
with_every_method = pytest.mark.xdist_group("every_method")
with_traps = pytest.mark.xdist_group("traps")


def train(folder, cases):
    """The weight changes by number of replicas and case."""
    for replicas, names in cases.items():
        parts.finish(parts.program("steps", folder / f"{replicas}.npz", replicas, *names))
    return {replicas: dict(np.load(folder / f"{replicas}.npz")) for replicas in cases}


@pytest.fixture(scope="module")
def methods(tmp_path_factory):
    cases = dict.fromkeys((1, 2, 4), (*parts.METHODS, "uneven", "empty_share"))
    return train(tmp_path_factory.mktemp("methods"), cases)


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    cases = {1: TRAPS, 2: [*TRAPS, "no_gather", "no_scaling", "dropout", "refused", "second"]}
    return train(tmp_path_factory.mktemp("traps"), cases)


def assert_equal(a, b):
    assert np.isfinite(a).all()
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@with_every_method
@pytest.mark.parametrize("replicas", [2, 4])
@pytest.mark.parametrize("case", [*parts.METHODS, "uneven", "empty_share"])
def test_sgd_changes_the_weights_equally(methods, case, replicas):
    assert_equal(methods[replicas][case], methods[1][case])


@with_traps
@pytest.mark.parametrize("case", TRAPS)
def test_two_replicas_equal_one(traps, case):
    assert_equal(traps[2][case], traps[1][case])


@with_traps
@pytest.mark.parametrize("case", ["no_gather", "no_scaling"])
def test_the_comparison_notices_a_broken_step(traps, case):
    # The last two entries are the losses, which say nothing of the gradient.
    with pytest.raises(AssertionError):
        assert_equal(traps[2][case][:-2], traps[1]["plain"][:-2])


@with_traps
def test_each_replica_has_its_own_dropout(traps):
    assert len(np.unique(traps[2]["dropout"], axis=0)) == 8


@with_traps
def test_what_keras_cannot_replicate_is_refused(traps):
    accumulation, activity, weight_penalty = traps[2]["refused"]
    assert "gradient_accumulation_steps=2" in accumulation
    assert "activity_regularizer" in activity
    assert not weight_penalty


@with_traps
def test_a_second_strategy_is_named_with_the_remedy(traps):
    assert "make one strategy" in str(traps[2]["second"])


@pytest.mark.slow
def test_runs_of_other_shapes_follow_each_other_on_two_devices(tmp_path):
    script = f"""
import keras_ssl as kssl, tensorflow as tf
from tests import parts
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
# These stand in for two GPUs.
pair, mirrored = tf.config.list_logical_devices("CPU"), tf.distribute.MirroredStrategy
tf.config.list_logical_devices = lambda device_type=None: pair
tf.distribute.MirroredStrategy = lambda: mirrored(pair)
for width in (8, 4):
    settings = parts.settings(steps=1, monitor_every=0, **{{"projector.units": [16, width]}})
    kssl.runs.train({str(parts.npz(tmp_path))!r}, f"{tmp_path}/{{width}}", settings=settings)
"""
    parts.finish(parts.start("-c", script))
    assert json.loads((tmp_path / "4/environment.json").read_text())["replicas"] == 2


@pytest.mark.slow
def test_two_workers_equal_one_device(tmp_path):
    expected = train(tmp_path, {1: ON_WORKERS})[1]
    workers = [
        parts.program("steps", tmp_path / f"worker{index}.npz", 2, *ON_WORKERS, TF_CONFIG=config)
        for index, config in enumerate(parts.two_workers())
    ]
    for index, worker in enumerate(workers):
        parts.finish(worker)
        for case, changes in np.load(tmp_path / f"worker{index}.npz").items():
            assert_equal(changes, expected[case])
