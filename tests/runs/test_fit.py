"""`fit` and `fine_tune`: what is shipped is what was scored."""

import json
import shutil

import keras
import numpy as np
import pytest
from click.testing import CliRunner

import keras_ssl as kssl
from keras_ssl.cli import main
from tests import files, parts


def colours(path, hidden=None):
    """An encoder of each image's mean colour. With `hidden`, only its `projection` has that."""
    images = keras.Input(parts.SHAPE)
    mean = keras.layers.GlobalAveragePooling2D()(keras.layers.Rescaling(1 / 255)(images))
    noise = keras.layers.Flatten()(images[:, 0, :3, :1] - images[:, 1, :3, :1])
    keras.Model(images, {"backbone": noise, "projection": mean} if hidden else mean).save(path)
    return path


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_folder_stands_alone_and_gives_what_was_printed(tmp_path):
    model, photos = colours(tmp_path / "m.keras", hidden=True), tmp_path / "photos"
    files.by_class(photos / "train"), files.by_class(photos / "test", 12, seed=1)
    printed = run("fit", model, photos, "--out", tmp_path / "out").stdout
    found = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert (found["tap"], found["labelled_images"]) == ("projection", 30)
    assert "Its accuracy is 100.0%" in printed
    assert "12 test images" in (tmp_path / "out/report.html").read_text()

    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    new = shutil.move(photos / "test", tmp_path / "new")
    shutil.rmtree(photos), model.unlink()
    assert kssl.runs.evaluate(moved, new) == found["results"]
    rows = kssl.runs.predict(moved, new, probabilities=True)
    assert all(row["path"].startswith(row["label"]) for row in rows)
    assert sum(rows[0][f"p_{name}"] for name in files.CLASSES) == pytest.approx(1)


def test_it_learns_from_every_label_which_can_then_test_it_no_more(tmp_path):
    model, photos = colours(tmp_path / "m.keras"), files.by_class(tmp_path / "photos")
    files.save(photos / "lonely/only.png", np.full(parts.SHAPE, 250, "uint8"))
    with pytest.warns(UserWarning, match="No score covers .* lonely"):
        found = kssl.runs.fit(model, photos, tmp_path / "out")
    assert (found["labelled_images"], found["results"][0]["test_images"]) == (31, 30)
    assert kssl.runs.predict(tmp_path / "out", photos / "lonely")[0]["label"] == "lonely"
    assert "no honest score" in run("evaluate", tmp_path / "out", photos, status=1).stderr


def test_the_flags_choose_the_weights_of_the_classes(tmp_path):
    generator, y = np.random.default_rng(0), np.repeat([0, 1, 0, 1], [180, 20, 100, 100])
    x = parts.images(400) // 2 + generator.integers(0, 60, (400, 1, 1, 3), "uint8")
    x[..., 0] += 25 * y[:, None, None].astype("uint8")
    np.savez(
        data := tmp_path / "a.npz", x_train=x[:200], y_train=y[:200], x_test=x[200:], y_test=y[200:]
    )
    model, recalls = colours(tmp_path / "m.keras"), []
    for flags in (["--no-balanced"], [], ["--recall", "1=0.95"]):
        printed = run("fit", model, data, "--out", tmp_path / "out", "--overwrite", *flags).stdout
        named = [row["label"] for row in kssl.runs.predict(tmp_path / "out", data)]
        recalls.append(named[300:].count("1") / 100)
    assert recalls[0] + 0.15 < recalls[1] < recalls[2] - 0.1
    assert f"It finds {recalls[2]:.1%}" in printed


def test_it_spares_a_run_and_an_earlier_result(tmp_path):
    model, photos = colours(tmp_path / "m.keras"), files.by_class(tmp_path / "photos")
    kssl.runs.fit(model, photos, out := tmp_path / "out")
    before = files.contents(out)
    with pytest.raises(FileExistsError, match="--overwrite"):
        kssl.runs.fit(model, photos, out)
    with pytest.raises(FileExistsError, match="takes as input"):
        kssl.runs.fit(out, photos, out, overwrite=True)
    assert files.contents(out) == before
    (out / "config.toml").touch()
    with pytest.raises(FileExistsError, match="holds a run"):
        kssl.runs.fit(model, photos, out, overwrite=True)


def test_fine_tuning_wins_where_it_helps_and_is_calibrated(tmp_path):
    """A fifth of the labels are wrong, and the encoder all but ignores the channel of the class."""
    generator, y = np.random.default_rng(0), np.arange(600) % 2
    x = parts.images(600) // 4 + generator.integers(0, 190, (600, 1, 1, 3), "uint8")
    x[..., 2] = 255 * (y ^ (generator.random(600) < 0.2))[:, None, None]
    dense = keras.layers.Dense(1, use_bias=False)
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.GlobalAveragePooling2D(), dense]
    encoder = keras.Sequential([keras.Input(parts.SHAPE), *layers])
    dense.set_weights([np.float32([[1], [0], [0.1]])])
    encoder.save(tmp_path / "m.keras")
    np.savez(
        data := tmp_path / "a.npz", x_train=x[:400], y_train=y[:400], x_test=x[400:], y_test=y[400:]
    )
    options = {"epochs": 3, "learning_rate": 0.1, "augmenter": lambda batch, seeds: batch}
    _, probe, row = kssl.runs.fine_tune(tmp_path / "m.keras", data, tmp_path / "c.keras", **options)
    assert (row["kept"], row["value"] > probe["value"] + 0.1) == ("fine_tuned", True)
    shares = keras.saving.load_model(tmp_path / "c.keras").predict(x[400:], verbose=0)
    assert np.mean(shares.argmax(axis=1) == y[400:]) == row["value"]
    assert shares.max(axis=1).mean() == pytest.approx(row["value"], abs=0.08)
