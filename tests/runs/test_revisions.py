"""A run keeps to the commit of a model that it got from Hugging Face."""

import shutil
import tomllib

import numpy as np
import pytest

import keras_ssl as kssl
from tests import parts
from tests.zoo.conftest import cache, server  # noqa: F401


@pytest.mark.slow
@pytest.mark.parametrize("role", ["backbone", "teacher"])
def test_a_change_upstream_does_not_reach_a_run(trained, server, tmp_path, role):  # noqa: F811
    def publish(run, commit):
        entry, server.commit = kssl.zoo.add(run, "net", tmp_path / commit, license="MIT"), commit
        for revision in ("main", commit):
            shutil.copytree(entry, server.root / "me/net/resolve" / revision, dirs_exist_ok=True)

    publish(trained, first := "a" * 40)
    settings = parts.settings(steps=2, checkpoint_seconds=0, **{role: "hf://me/net"})
    settings |= {"method": "distillation"} if role == "teacher" else {}
    kssl.runs.train(parts.npz(tmp_path), run := tmp_path / "run", settings=settings)
    config = tomllib.loads((run / "config.toml").read_text())
    assert config.get("teacher_revision", config["backbone"].get("revision")) == first

    publish(run, "b" * 40)
    kssl.runs.train(out=tmp_path / "again", recipe=run / "config.toml")
    parts.assert_same_run(tmp_path / "again", run)
    if role == "backbone":
        named = {"type": "hf://me/net", "revision": first}
        starts = [
            parts.about_to_train(**settings | {"backbone": x, "data": parts.npz(tmp_path)})
            for x in (named, "hf://me/net")
        ]
        for start, source in zip(starts, (trained, run), strict=True):
            expected = kssl.zoo.load(source).get_weights()[0]
            np.testing.assert_array_equal(start.initial_weights[0], expected)
