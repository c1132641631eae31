"""One pass from files to scores, which CI repeats on the other backends."""

import json

import numpy as np
from PIL import Image

import keras_ssl as kssl
from tests import parts


def test_a_folder_trains_under_the_monitor_and_its_backbone_then_stays_frozen(tmp_path):
    photos, first, second = (tmp_path / name for name in ("photos", "first", "second"))
    for index, image in enumerate(parts.images(24)):
        (folder := photos / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    settings = parts.settings(steps=2, image_size=8, monitor_every=1, evaluate=True)
    assert kssl.runs.train(photos, first, settings=settings)
    checks = json.loads((first / "monitor.json").read_text())["checks"]
    assert [(check["step"], "knn" in check) for check in checks] == [(0, True), (2, True)]
    settings |= {"backbone": str(first), "freeze_backbone": True, "evaluate": False}
    kssl.runs.train(photos, second, settings=settings)
    before, after = (kssl.zoo.load(run).predict_on_batch(parts.images()) for run in (first, second))
    np.testing.assert_allclose(after["backbone"], before["backbone"], atol=1e-5)
    assert not np.allclose(after["projection"], before["projection"], atol=1e-3)
