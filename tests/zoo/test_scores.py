"""Knowing an entry's data again, and scores on other data."""

import shutil

import numpy as np
import pytest

from keras_ssl import runs, zoo
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import open_dataset
from keras_ssl.zoo import _scoring
from tests import files, parts
from tests.zoo import editing

X = (np.arange(12 * 8 * 8 * 3) ** 2 % 251).astype("uint8").reshape(12, 8, 8, 3)
Y = np.arange(12) % 2


def checksum_of(source):
    config = DataConfig(data=str(source))
    return _scoring.checksum(open_dataset(config), config)


def checksum(folder, x=X, y=Y, taught=8):
    np.savez(
        folder / "a.npz",
        x_train=x[:taught],
        y_train=y[:taught],
        x_test=x[taught:],
        y_test=y[taught:],
    )
    return checksum_of(folder / "a.npz")


def test_the_checksum_is_of_pixels_classes_and_splits_and_of_no_name_or_order(tmp_path):
    own = checksum(tmp_path)
    # Stored manifests hold such values, so the formula must never change.
    assert own == "a3e7df59f2fa8acb0682868060f05f27f4a2e985ca62b158019f841fa4b0261f"
    order = [*np.random.default_rng(0).permutation(8), 11, 9, 8, 10]
    assert checksum(tmp_path, X[order], 1 - Y[order]) == own
    for row, (image, label) in enumerate(zip(X, Y, strict=True)):
        files.save(tmp_path / f"in/{'train' if row < 8 else 'test'}/{'ba'[label]}/{row}.png", image)
    assert checksum_of(tmp_path / "in") == own
    changed = X.copy()
    changed[3, 0, 0, 0] ^= 1
    others = (
        checksum(tmp_path, changed),
        checksum(tmp_path, y=Y[[1, 0, *range(2, 12)]]),
        checksum(tmp_path, X[::-1], Y[::-1]),
    )
    assert len({own, *others}) == 4


def test_as_many_other_images_are_other_data_unless_no_checksum_is_on_record(run, entry, tmp_path):
    arrays = dict(np.load(run.parent / "images.npz"))
    np.savez(tmp_path / "a.npz", **arrays | {"x_train": arrays["x_train"][::-1]})
    with pytest.raises(ValueError, match="has as many, but other pixels or labels"):
        zoo.verify(entry, tmp_path / "a.npz")
    old = shutil.copytree(entry, tmp_path / "old")
    editing.manifest(old, scored_on={"checksum": None})
    assert "scores" in zoo.verify(old, run.parent / "images.npz")


def test_transfer_is_on_the_card_once_and_is_verified(run, entry, tmp_path):
    folder, other = shutil.copytree(entry, tmp_path / "a"), parts.npz(tmp_path, 60)
    zoo.score(folder, other)
    rows = zoo.score(folder, other, dataset="*Leaves*")
    assert rows == runs.evaluate(folder, other)
    (transfer,) = zoo.info(folder)["transfer"]
    assert zoo.info(folder)["results"] == zoo.info(entry)["results"]
    card = (folder / "README.md").read_text().partition("## Transfer")[2]
    assert r"not trained on \*Leaves\*" in card
    assert f"{rows[0]['value']:.1%}" in card
    assert "scores" in zoo.verify(folder, other)
    editing.manifest(folder, transfer=[transfer | {"results": [rows[0] | {"value": 2.0}]}])
    with pytest.raises(ValueError, match=r"says 200\.00%"):
        zoo.verify(folder, other)
    with pytest.raises(ValueError, match="the entry's own data"):
        zoo.score(folder, run.parent / "images.npz")
    with pytest.raises(FileNotFoundError, match="path of a zoo folder"):
        zoo.score("cifar10-simclr", other)


def test_an_entry_is_scored_on_other_data_than_its_runs_if_that_is_named(run, tmp_path):
    other = parts.npz(tmp_path, 60)
    folder = zoo.add(run, "a", tmp_path, data=other)
    assert zoo.info(folder)["results"] == runs.evaluate(folder, other)
    assert zoo.info(folder)["scored_on"]["test"] == 60
