"""What the lower bounds in pyproject.toml must provide."""

import tomllib

import numpy as np
import pytest
import threadpoolctl

from tests import parts


def test_every_core_dependency_is_pinned_to_its_bound():
    project = tomllib.loads((parts.ROOT / "pyproject.toml").read_text())["project"]
    pins = parts.finish(parts.start(".ci/oldest.py"))[0].split()
    assert pins == [each.replace(">=", "==") for each in project["dependencies"]]


def test_the_threads_of_numpys_blas_can_be_limited():
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    if blas["name"] != "scipy-openblas":
        pytest.skip("This NumPy brings no OpenBLAS of its own.")
    assert any("numpy" in pool["filepath"] for pool in threadpoolctl.threadpool_info())
