"""A pixel depends on its file and on the run's scale, and never on the files beside it."""

import shutil
import tomllib

import keras
import numpy as np
import pytest
import tifffile

import keras_ssl as kssl
from keras_ssl import data, runs
from tests import files, parts


def tiles(folder, peaks):
    folder.mkdir()
    for index, peak in enumerate(peaks):
        noise = parts.images(1, seed=index)[0] / np.float32(255)
        tifffile.imwrite(folder / f"{index:02}.tif", peak * noise, photometric="rgb")
    return folder


def embedded(model, source, **reading):
    out = source.with_suffix(".npz")
    runs.embed(model, source, out, overwrite=True, **reading)
    return np.load(out)["features"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its first tile is so dark that it could be in 0-1, and one bright tile sets its white."""
    folder = tmp_path_factory.mktemp("floats")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_ssl.data._sources._cached._SAMPLE", 2)
        source = tiles(folder / "tiles", [1.5, *[200] * 14, 3000])
        runs.train(source, folder / "run", settings=parts.settings(steps=2))
    return folder / "run"


@pytest.mark.filterwarnings("ignore:Floats are read")
def test_a_file_gives_the_same_features_from_any_folder_and_any_form_of_the_model(run, tmp_path):
    assert tomllib.loads((run / "config.toml").read_text())["white"] == 65535
    expected = embedded(run, run.parent / "tiles")[0]
    alone = tiles(tmp_path / "alone", [1.5])
    runs.export(run, tmp_path / "exported.keras")
    copy = shutil.copy(run / "encoder.keras", tmp_path)
    for model in (run, copy, tmp_path / "exported.keras", kssl.zoo.add(run, "a", tmp_path / "zoo")):
        np.testing.assert_allclose(embedded(model, alone)[0], expected, atol=1e-5)
    pixels = data.read_image(alone / "00.tif", white=65535)
    plain = keras.saving.load_model(tmp_path / "exported.keras")(pixels[None])
    np.testing.assert_allclose(plain[0], expected, atol=1e-5)


def test_files_of_another_scale_are_pointed_out_and_white_overrides_the_runs(run, tmp_path):
    with pytest.warns(
        UserWarning, match="white at 65535, and these files look as if theirs were 1"
    ):
        embedded(run, tiles(tmp_path / "small", [200 / 65535] * 2))
    found = embedded(run, tmp_path / "small", white=1)[1]
    np.testing.assert_allclose(found, embedded(run, run.parent / "tiles")[1], atol=1e-4)


def test_a_stray_file_does_not_stop_a_resume(run, tmp_path):
    copy = shutil.copytree(run.parent, tmp_path / "copy")
    (copy / "tiles/notes.txt").write_text("sunny")
    with pytest.warns(UserWarning, match="Skipped 1"):
        runs.resume(copy / "run", settings={"data": copy / "tiles"})
    parts.assert_same_run(run, copy / "run")


def test_without_a_run_each_file_has_its_own_white_and_a_mixture_is_pointed_out(tmp_path):
    for index, value in enumerate([0.5, 1.9, 2.1, 200]):
        np.save(tmp_path / f"{index}.npy", np.full((4, 4), value, "float32"))
    with pytest.warns(UserWarning, match="take white to be 1 or 255"):
        found = data.load(tmp_path).x_train[:, 0, 0, 0]
    np.testing.assert_allclose(found, [127.5, 484.5, 2.1, 200])
    found = data.load(tmp_path, white=255).x_train[:, 0, 0, 0]
    np.testing.assert_allclose(found, [0.5, 1.9, 2.1, 200])


def test_a_deep_file_among_many_of_8_bits_is_not_rounded(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_ssl.data._sources._cached._SAMPLE", 1)
    files.flat(tmp_path, 12)
    files.save(tmp_path / "z.png", np.full((8, 8), 100, "uint16"))
    np.testing.assert_allclose(data.load(tmp_path).x_train[-1], 100 / 257)


def test_a_model_of_8_bit_images_is_given_the_range_of_dark_deep_ones(trained, tmp_path):
    images = parts.images(4)
    np.save(tmp_path / "deep.npy", images.astype("uint16") * 16)
    np.save(tmp_path / "bytes.npy", images)
    with pytest.warns(UserWarning, match=r"--pixel-range 0 15\.8"):
        embedded(trained, tmp_path / "deep.npy")
    found = embedded(trained, tmp_path / "deep.npy", pixel_range=(0, 4080 / 257))
    np.testing.assert_allclose(found, embedded(trained, tmp_path / "bytes.npy"), atol=1e-4)


def test_a_range_is_applied_once_and_reaches_a_teacher_that_has_none(run, trained):
    def inputs(**settings):
        return parts.about_to_train(data=run.parent / "tiles", **settings)

    with pytest.raises(ValueError, match="a pixel range of its own"):
        inputs(backbone=str(run), pixel_range=[0, 9])
    with pytest.warns(UserWarning, match="as for deep images, and these have 8 bits"):
        embedded(run, trained.parent / "photos")
    student = inputs(teacher=str(trained), backbone="convnet")
    images = student.dataset.preprocessing.spread(student.training.images[:])
    expected, found = kssl.zoo.load(trained, "backbone")(images), student.for_method["teacher"]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
