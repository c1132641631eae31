"""What is decoded, and when; and the folder that holds the results."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from keras_ssl import data
from keras_ssl._base import cache_folder
from keras_ssl._base.settings import DataConfig
from keras_ssl.cli import main
from keras_ssl.data._images import _decoding
from keras_ssl.data.internal import Preprocessing, open_dataset
from tests import files, parts


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("own") / "cache"
    monkeypatch.setenv("KERAS_SSL_CACHE", str(folder))
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """The name of each file that is decoded, or "sample"."""
    names, frames = [], _decoding.frames

    def spy(file, preprocessing):
        names.append("sample" if preprocessing.size == (32, 32) else Path(file.name).name)
        return frames(file, preprocessing)

    monkeypatch.setattr(_decoding, "frames", spy)
    return names


def largest(cache):
    return max(cache.rglob("*.bin"), key=lambda file: file.stat().st_size)


def as_a_new_process():
    cache_folder._in_use.clear()


def tones(images):
    return images[:].mean((1, 2, 3)).tolist()


def stack(path, levels):
    first, *others = (Image.new("L", (20, 20), level) for level in levels)
    files.save(path, first, format=path.suffix[1:], save_all=True, append_images=others)


@pytest.mark.parametrize(("framing", "side"), [("whole", 16), ("centre", 16), ("centre", 8)])
def test_one_decoding_serves_frames_and_pictures_and_every_later_reading(
    tmp_path, decoded, framing, side
):
    for number, image in enumerate(parts.images(70, (18, 30, 3))):
        files.save(tmp_path / ("train" if number % 7 else "test") / f"{number}.png", image)

    def read():
        dataset = open_dataset(DataConfig(data=str(tmp_path)))
        return dataset.read(Preprocessing((8, 8), framing=framing, max_value="auto"), (side, side))

    assert read().pictures.shape == (70, side, side, 3)
    assert (len(decoded), decoded.count("sample")) == (70 + 48, 48)
    read()
    assert len(decoded) == 70 + 48


def test_a_file_is_decoded_again_only_when_it_changes(tmp_path, decoded):
    rows = files.flat(tmp_path, 6)
    first = data.load(tmp_path).x_train
    before, path = first[:], tmp_path / rows[0][0]
    status = path.stat()
    files.save(path, np.zeros(parts.SHAPE, "uint8"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / rows[5][0]).unlink()
    decoded.clear()
    second = data.load(tmp_path).x_train
    assert decoded == ["sample", "00.png"]
    assert not second[0].any()
    np.testing.assert_array_equal(second[1:], before[1:5])
    np.testing.assert_array_equal(first, before)


def test_a_folder_that_takes_the_place_of_its_twin_is_read_anew(tmp_path):
    for number in range(5):
        for name, level in (("photos", 10), ("twin", 200)):
            image = Image.new("L", (6, 6), level + number)
            os.utime(files.save(tmp_path / name / f"{number}.bmp", image, format="BMP"), (9, 9))
    assert tones(data.load(tmp_path / "photos").x_train) == [10, 11, 12, 13, 14]
    (tmp_path / "photos").rename(tmp_path / "old")
    (tmp_path / "twin").rename(tmp_path / "photos")
    assert tones(data.load(tmp_path / "photos").x_train) == [200, 201, 202, 203, 204]


def test_an_interrupted_pass_is_continued(tmp_path, cache, decoded):
    files.flat(tmp_path, 6)
    expected = data.load(tmp_path, image_size=15).x_train[:]
    os.truncate(file := largest(cache), file.stat().st_size * 4 // 6 + 10)
    decoded.clear()
    np.testing.assert_array_equal(data.load(tmp_path, image_size=15).x_train, expected)
    assert len(decoded) == 2


def test_the_cache_may_be_deleted_in_the_middle_of_a_pass(tmp_path, cache):
    files.flat(tmp_path, 6)
    expected = data.load(tmp_path).x_train[:]
    shutil.rmtree(cache)
    found = data.load(tmp_path, progress=lambda done, _: done == 3 and shutil.rmtree(cache))
    np.testing.assert_array_equal(found.x_train, expected)


def test_frames_are_rows_with_the_label_of_their_file(tmp_path, decoded):
    stack(tmp_path / "a/scan.tiff", [10, 20, 30])
    files.save(tmp_path / "b/one.png", Image.new("L", (20, 20), 40))
    stack(tmp_path / "b/walk.gif", [50, 60])
    for _ in range(2):
        found = data.load(tmp_path)
        assert found.train_paths == (
            *("a/scan.tiff#1", "a/scan.tiff#2", "a/scan.tiff#3"),
            *("b/one.png", "b/walk.gif#1", "b/walk.gif#2"),
        )
        assert found.y_train.tolist() == [0, 0, 0, 1, 1, 1]
        assert tones(found.x_train) == [10, 20, 30, 40, 50, 60]
        assert len(decoded) == 3 + 3
    assert tones(data.load(tmp_path, rules_off=["frames"]).x_train) == [10, 40, 50]


def test_some_frames_are_read_again_as_themselves(tmp_path):
    stack(tmp_path / "scan.tiff", [10, 20, 30, 40])
    some = open_dataset(DataConfig(data=str(tmp_path))).read(Preprocessing()).take([2, 0])
    again = some.read_again(Preprocessing((5, 5), 3))
    assert (again.ids.tolist(), tones(again.images)) == (["scan.tiff#3", "scan.tiff#1"], [30, 10])
    assert len({*some.keys, *again.keys}) == 4
    with pytest.raises(ValueError, match="number of frames differs"):
        some.read_again(Preprocessing((5, 5), 4))


@pytest.mark.parametrize("share", [0, 0.2, 0.4, 0.5, 0.9])
def test_damage_anywhere_in_the_cache_is_noticed_and_mended(tmp_path, cache, share):
    stack(tmp_path / "a.tiff", [10, 20, 30])
    stack(tmp_path / "b.tiff", [40, 50])
    data.load(tmp_path)
    for file in cache.rglob("*.bin"):
        with file.open("r+b") as handle:
            handle.seek(int(share * file.stat().st_size))
            handle.write(b"damage")
        try:
            found = tones(data.load(tmp_path).x_train)
        except OSError as error:
            assert "was damaged" in str(error)  # noqa: PT017
            found = tones(data.load(tmp_path).x_train)
        assert found == [10, 20, 30, 40, 50]


def test_a_set_too_big_for_the_disk_is_refused_before_it_is_read(tmp_path):
    files.flat(tmp_path, 1)
    files.save(tmp_path / "other.png", np.zeros((5, 5), "uint8"))
    with pytest.raises(OSError, match="smaller `image_size`"):
        data.load(tmp_path, image_size=20_000_000)


def test_only_its_user_can_read_the_cache(tmp_path, cache):
    files.flat(tmp_path, 2)
    data.load(tmp_path)
    paths = cache, cache / "images", *cache.rglob("*.bin")
    assert [stat.S_IMODE(x.stat().st_mode) for x in paths] == [0o700] * 2 + [0o600] * 3


def test_the_set_that_was_used_longest_ago_makes_room(tmp_path, cache, decoded, monkeypatch):
    def is_cached(name):
        as_a_new_process()
        for file in cache.rglob("*.bin"):
            os.utime(file, (0, file.stat().st_mtime - 60))
        decoded.clear()
        data.load(tmp_path / name)
        return set(decoded) <= {"sample"}

    for name in "abc":
        files.save(tmp_path / name / "1.png", parts.images(1, (100, 100, 3))[0])
    monkeypatch.setenv("KERAS_SSL_CACHE_GB", "0.000075")
    assert [is_cached(name) for name in "abaca"] == [False, False, True, False, True]
    assert sum(cache_folder.sizes().values()) <= 75_000
    assert not is_cached("b")


def test_a_set_beyond_the_limit_stays_until_another_needs_room(tmp_path, decoded, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE_GB", "0")
    files.flat(tmp_path, 4)
    data.load(tmp_path)
    as_a_new_process()
    files.save(tmp_path / "new.png", parts.images(1)[0])
    decoded.clear()
    data.load(tmp_path)
    assert decoded.count("new.png") == len(decoded) - decoded.count("sample") == 1


def test_rows_of_files_that_have_changed_do_not_pile_up(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE_GB", "0")
    kept, *others = parts.images(12, (40, 40, 3))
    files.save(tmp_path / "kept.png", kept)
    for number, image in enumerate(others):
        file = files.save(tmp_path / f"new{number}.png", image)
        np.testing.assert_array_equal(data.load(tmp_path).x_train, [kept, image])
        file.unlink()
    assert largest(cache).stat().st_size < 6 * kept.nbytes


def test_clearing_deletes_what_is_ours_and_nothing_else(tmp_path, cache):
    short, long = "0a" * 16, "0a" * 32
    theirs = ["notes.txt", "images/cat.png", f"images/{short}", f"images/{short}.json"]
    theirs += [f"images/{long}/x.png", f"features/{long}.bin", "zoo/mine.keras", f"{short}.bin"]
    for name in (*theirs, f"features/{short}.bin", f"zoo/{long}.keras", f"zoo/{long}/config.json"):
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(200_000))
    files.flat(tmp_path, 2)
    (cache / "zoo" / ("0b" * 32)).symlink_to(tmp_path)
    data.load(tmp_path)
    told = CliRunner().invoke(main, ["cache", "info"]).stdout
    assert f"{cache}\nImages: 0.0 MB\nFeatures: 0.2 MB\nZoo: 0.4 MB\n" in told
    assert "Deleted 0.6 MB" in CliRunner().invoke(main, ["cache", "clear"]).stdout
    assert set(files.contents(cache)) == {cache / name for name in theirs}
    assert len(data.load(tmp_path).x_train) == 2


def test_a_limit_that_is_no_number_is_explained(monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE_GB", "5GB")
    result = CliRunner().invoke(main, ["cache", "info"], catch_exceptions=False)
    assert (result.exit_code, "must be a number" in result.stderr) == (1, True)
