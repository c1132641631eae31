"""The number of devices does not change the result."""

import numpy as np
import pytest

from tests import parts

pytestmark = pytest.mark.xdist_group("devices")

EQUAL = ["plain", "clipped", "augmented", "uneven", "default", "keras_loss", "overflow"]
ON_WORKERS = ["simclr", "moco", "clipped", "overflow", "augmented"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    cases = {
        1: [*parts.METHODS, *EQUAL],
        2: [*parts.METHODS, *EQUAL, "no_gather", "no_scaling", "dropout", "refused"],
        4: [*parts.METHODS, "uneven"],
    }
    for process in [parts.program("steps", folder / f"{n}.npz", n, *cases[n]) for n in cases]:
        parts.finish(process)
    return {n: dict(np.load(folder / f"{n}.npz")) for n in cases}


def assert_equal(a, b):
    assert np.isfinite(a).all()
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("replicas", [2, 4])
@pytest.mark.parametrize("case", [*parts.METHODS, "uneven"])
def test_sgd_changes_the_weights_equally(results, case, replicas):
    assert_equal(results[replicas][case], results[1][case])


@pytest.mark.parametrize("case", EQUAL)
def test_the_traps_of_replicas_are_avoided(results, case):
    assert_equal(results[2][case], results[1][case])


@pytest.mark.parametrize("case", ["no_gather", "no_scaling"])
def test_the_comparison_notices_a_broken_step(results, case):
    with pytest.raises(AssertionError):
        assert_equal(results[2][case][:-2], results[1]["plain"][:-2])


def test_each_replica_has_its_own_dropout(results):
    assert len(np.unique(results[2]["dropout"], axis=0)) == 8


def test_what_keras_cannot_replicate_is_refused(results):
    accumulation, activity, weight_penalty = results[2]["refused"]
    assert "gradient_accumulation_steps=2" in accumulation
    assert "activity_regularizer" in activity
    assert not weight_penalty


def test_two_workers_equal_one_device(results, tmp_path):
    workers = [
        parts.program("steps", tmp_path / f"{index}.npz", 2, *ON_WORKERS, TF_CONFIG=config)
        for index, config in enumerate(parts.two_workers())
    ]
    for index, worker in enumerate(workers):
        parts.finish(worker)
        for case, changes in np.load(tmp_path / f"{index}.npz").items():
            assert_equal(changes, results[1][case])
