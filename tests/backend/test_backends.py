"""JAX and PyTorch give TensorFlow's results."""

import json

import numpy as np
import pytest

from tests import parts
from tests.programs import steps

pytestmark = pytest.mark.backends

CASES = [
    *parts.CLASSES,
    "augmented",
    "default",
    "saved",
    "parts",
    "masked_parts",
    "live_teacher",
    "multi_crop",
    "normalized_parts",
]
TWO_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}


def results(folder, backend, replicas=1, cases=CASES, **environment):
    out = folder / f"{backend}-{replicas}.npz"
    parts.finish(
        parts.program("steps", out, replicas, *cases, KERAS_BACKEND=backend, **environment)
    )
    return dict(np.load(out))


# In the process that keeps the same references for the tests of devices.
@pytest.mark.xdist_group("everything")
@pytest.mark.parametrize(
    "setting",
    [
        {"backend": "jax"},
        {"backend": "torch"},
        {
            "backend": "jax",
            "replicas": 2,
            "cases": ["moco", "parts", "normalized_parts"],
            **TWO_DEVICES,
        },
    ],
    ids=["jax", "torch", "jax-data-parallel"],
)
def test_training_agrees(setting, tmp_path):
    for case, changes in results(tmp_path, **setting).items():
        np.testing.assert_allclose(changes, steps.run(case), rtol=1e-3, atol=5e-5, err_msg=case)


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_layers_and_losses_match_their_references(backend):
    tests = ["golden", "optimizers"]
    # JAX compiles each operation for each new shape, which makes these too slow.
    tests += ["layers/test_projectors.py", "losses", "regularizers"] * (backend == "torch")
    command = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *(f"tests/{x}" for x in tests)]
    process = parts.start(*command, KERAS_BACKEND=backend)
    output, _ = process.communicate()
    assert process.returncode == 0, output[-3000:]


@pytest.mark.parametrize(("backend", "environment"), [("jax", TWO_DEVICES), ("torch", {})])
def test_a_killed_run_resumes_exactly(backend, environment, tmp_path):
    data, settings = (
        parts.npz(tmp_path),
        json.dumps(parts.settings("moco", checkpoint_seconds=0, monitor_every=1)),
    )
    for name, fate, status in (("whole", "none", 0), ("cut", "kill", -9), ("cut", "resume", 0)):
        arguments = data, tmp_path / name, settings, fate
        parts.finish(parts.program("run", *arguments, KERAS_BACKEND=backend, **environment), status)
    parts.assert_same_run(tmp_path / "cut", tmp_path / "whole")


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_folders_the_monitor_and_stored_features_work(backend):
    tests = ["tests/backend/test_smoke.py", "tests/callbacks/test_monitor.py"]
    command = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    process = parts.start(*command, KERAS_BACKEND=backend)
    output, _ = process.communicate()
    assert process.returncode == 0, output[-3000:]


def test_a_batch_that_the_devices_cannot_share_is_refused_before_anything_is_written(tmp_path):
    three = {"KERAS_BACKEND": "jax", "XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    _, errors = parts.finish(
        parts.start("-m", "keras_ssl", "train", "--out", tmp_path / "a", **three), 1
    )
    assert errors.splitlines()[-1].endswith("a multiple of 3, such as 255.")
    assert "Traceback" not in errors
    assert not list(tmp_path.iterdir())
