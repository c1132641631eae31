"""The number of devices does not change the result."""

import json

import numpy as np
import pytest

from tests import parts
from tests.programs import steps

TRAPS = ["plain", "clipped", "default", "keras_loss", "overflow", "streamed", "empty_share"]
TRAPS += [
    "multi_crop",
    "parts",
    "masked_parts",
    "normalized_parts",
    "stored_teacher",
    "live_teacher",
]
ON_FOUR = ["empty_share"]
ON_WORKERS = ["moco", "clipped", "overflow", "streamed", "normalized_parts"]
with_basics = pytest.mark.xdist_group("basics")
with_everything = pytest.mark.xdist_group("everything")


def train(folder, cases):
    """The weight changes by number of replicas and case."""
    for replicas, names in cases.items():
        parts.finish(parts.program("steps", folder / f"{replicas}.npz", replicas, *names))
    return {replicas: dict(np.load(folder / f"{replicas}.npz")) for replicas in cases}


@pytest.fixture(scope="module")
def basics(tmp_path_factory):
    return train(tmp_path_factory.mktemp("basics"), {2: ["augmented", "dropout", "refused"]})


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    names = [*parts.CLASSES, "uneven", *TRAPS]
    cases = {2: [*names, "no_gather", "no_scaling", "second"], 4: ON_FOUR}
    return {1: steps.on_one_device(names), **train(tmp_path_factory.mktemp("everything"), cases)}


def assert_equal(a, b):
    assert np.isfinite(a).all()
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@with_everything
@pytest.mark.parametrize(
    ("case", "replicas"),
    [*((x, 2) for x in (*parts.CLASSES, "uneven", *TRAPS)), *((x, 4) for x in ON_FOUR)],
)
def test_sgd_changes_the_weights_equally(everything, case, replicas):
    assert_equal(everything[replicas][case], everything[1][case])


@with_basics
def test_two_replicas_equal_one(basics):
    assert_equal(basics[2]["augmented"], steps.run("augmented"))


@pytest.mark.slow
@with_everything
@pytest.mark.parametrize("case", ["no_gather", "no_scaling"])
def test_the_comparison_notices_a_broken_step(everything, case):
    # The last two entries are the losses, which say nothing of the gradient.
    with pytest.raises(AssertionError):
        assert_equal(everything[2][case][:-2], everything[1]["plain"][:-2])


@with_basics
def test_each_replica_has_its_own_dropout(basics):
    assert len(np.unique(basics[2]["dropout"], axis=0)) == 8


@with_basics
def test_what_keras_cannot_replicate_is_refused(basics):
    accumulation, activity, weight_penalty = basics[2]["refused"]
    assert "gradient_accumulation_steps=2" in accumulation
    assert "activity_regularizer" in activity
    assert not weight_penalty


@pytest.mark.slow
@with_everything
def test_a_second_strategy_is_named_with_the_remedy(everything):
    assert "make one strategy" in str(everything[2]["second"])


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
@with_everything
def test_two_workers_equal_one_device(tmp_path):
    expected = steps.on_one_device(ON_WORKERS)
    workers = [
        parts.program("steps", tmp_path / f"worker{index}.npz", 2, *ON_WORKERS, TF_CONFIG=config)
        for index, config in enumerate(parts.two_workers())
    ]
    for index, worker in enumerate(workers):
        parts.finish(worker)
        for case, changes in np.load(tmp_path / f"worker{index}.npz").items():
            assert_equal(changes, expected[case])
