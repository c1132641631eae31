"""The number of devices does not change the result."""

import numpy as np
import pytest

from tests import parts

TRAPS = ["plain", "clipped", "augmented", "default", "keras_loss", "overflow", "streamed"]
ON_WORKERS = ["simclr", "moco", "clipped", "overflow", "streamed"]
with_every_method = pytest.mark.xdist_group("every_method")
with_traps = pytest.mark.xdist_group("traps")


def train(folder, cases):
    """The weight changes by number of replicas and case."""
    for replicas, names in cases.items():
        parts.finish(parts.program("steps", folder / f"{replicas}.npz", replicas, *names))
    return {replicas: dict(np.load(folder / f"{replicas}.npz")) for replicas in cases}


@pytest.fixture(scope="module")
def methods(tmp_path_factory):
    cases = dict.fromkeys((1, 2, 4), (*parts.METHODS, "uneven"))
    return train(tmp_path_factory.mktemp("methods"), cases)


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    cases = {1: TRAPS, 2: [*TRAPS, "no_gather", "no_scaling", "dropout", "refused"]}
    return train(tmp_path_factory.mktemp("traps"), cases)


def assert_equal(a, b):
    assert np.isfinite(a).all()
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@with_every_method
@pytest.mark.parametrize("replicas", [2, 4])
@pytest.mark.parametrize("case", [*parts.METHODS, "uneven"])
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
