"""Every public object has an example, and the examples run."""

import doctest

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from docs.public_names import PUBLIC
from tests import parts


def case(name):
    """Some examples train, and one downloads."""
    calls = "runs.train(", "runs.sweep(", "model.fit(", "fine_tune("
    trains = name != "models.SimCLR" and any(call in PUBLIC[name].__doc__ for call in calls)
    marks = [pytest.mark.slow] * trains + [pytest.mark.extras] * (name == "zoo.convert")
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", [case(name) for name in PUBLIC])
def test_docstring(name, tmp_path):
    names = {
        "np": np,
        "keras": keras,
        "kssl": kssl,
        "folder": tmp_path,
        "backbone": parts.backbone((16, 16, 3)),
        "images": parts.images(16, (16, 16, 3)),
        "labels": parts.labels(),
    }
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted
    assert not failed
