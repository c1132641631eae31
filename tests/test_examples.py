"""Every public object has an example, and the examples run."""

import doctest
import re

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from tests import parts

PUBLIC = {
    f"{space}.{name}": getattr(getattr(kssl, space), name)
    for space in kssl.__all__[1:]
    for name in getattr(kssl, space).__all__
}


@pytest.mark.parametrize("name", PUBLIC)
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
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_readme(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (parts.ROOT / "README.md").read_text(), re.DOTALL)
    exec(re.sub(r"epochs=\d+", "epochs=1, steps_per_epoch=2", code), {})
    assert "nt_xent" in capsys.readouterr().out
