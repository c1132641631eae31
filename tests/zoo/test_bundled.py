"""The entries that ship with the package."""

import gzip
import tomllib
from pathlib import Path

import numpy as np
import pytest

from keras_ssl import runs, zoo
from keras_ssl.backbones.internal import catalog
from keras_ssl.zoo import _card, _registry, _verifying
from tests import files, parts
from tests.zoo import editing

FOLDERS = {path.name: path for path in sorted(parts.ROOT.glob("zoo/*"))}
# Grey and colour, and each kind of head. CI verifies every entry from the built wheel.
KINDS = [
    "fashion-mnist-simclr-nonneg",
    "cifar10-simclr-topk",
    "cifar10-simclr-quantized",
    "cifar10-simclr-bottleneck",
]
FASHION = Path("/usr/share/datasets/fashion-mnist")
CONCEPTS = "imagenette-dinov2-concepts"
HEADS = ["dinov2-small-nonneg", "imagenette-dinov2-topk"]


def test_they_are_found_small_and_described():
    assert {*FOLDERS, *catalog.PINNED} == set(zoo.list_models())
    assert 0 < sum(zoo.info(name)["weights"]["size"] for name in FOLDERS) < 70e6
    for name, folder in FOLDERS.items():
        manifest, recipe = zoo.info(name), None
        assert manifest["name"] == name
        if name != CONCEPTS:
            recipe = tomllib.loads((folder / "recipe.toml").read_text())
            assert _registry.require(name).scores_by_data()
            assert manifest["transfer"]
            assert manifest["scored_on"]["checksum"]
        assert ("Research" in manifest["license"]) == name.startswith("imagenette")
        assert (folder / "README.md").read_text() == _card.of(manifest, recipe)


def test_a_published_name_never_changes_its_weights():
    lines = (parts.ROOT / "tests/compatibility/zoo_hashes.txt").read_text().splitlines()
    assert lines == [f"{editing.sha256(_registry.require(x).weights())} {x}" for x in FOLDERS]


@pytest.mark.parametrize(
    "name",
    [*KINDS[:2], *(pytest.param(x, marks=pytest.mark.extras) for x in HEADS)],
)
def test_a_raw_file_gives_the_stored_outputs(name, tmp_path):
    manifest = zoo.info(name)
    files.save(tmp_path / "in/a.png", _verifying.fixed_image(manifest["input_shape"]).squeeze())
    runs.embed(name, tmp_path / "in", tmp_path / "a.npz", tap="projection")
    found = _verifying.summary(np.load(tmp_path / "a.npz")["features"][0])
    np.testing.assert_allclose(found, manifest["outputs"]["projection"], rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_the_concepts_are_small_and_serve_a_page(tmp_path):
    assert zoo.info(CONCEPTS)["weights"]["size"] < 2e6
    assert zoo.verify(CONCEPTS) == ["hash", "outputs"]
    assert len(runs.concepts(CONCEPTS, files.by_class(tmp_path / "in", 3), tmp_path / "out")) == 256


def test_each_sees_the_whole_picture(tmp_path):
    assert {zoo.info(name)["preprocessing"]["framing"] for name in FOLDERS} == {"whole"}
    plain = np.full((28, 140), 30, "uint8")
    files.save(tmp_path / "in/a.png", plain)
    files.save(tmp_path / "in/b.png", np.hstack([plain[:, :112], parts.images(1, (28, 28))[0]]))
    for framing, is_seen in [(None, True), ("centre", False)]:
        runs.embed(KINDS[0], tmp_path / "in", tmp_path / "a.npz", framing=framing, overwrite=True)
        assert np.allclose(*np.load(tmp_path / "a.npz")["features"], atol=1e-5) != is_seen


def test_scores_that_were_of_each_images_centre_are_checked_on_it():
    assert zoo.info("imagenette-simclr")["scored_on"]["framing"] == "centre"


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_the_scores_on_fashion_mnist_are_reproduced(tmp_path):
    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), "uint8")[header:]

    arrays = {}
    for split, name in [("train", "train"), ("test", "t10k")]:
        arrays[f"x_{split}"] = read(f"{name}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)
        arrays[f"y_{split}"] = read(f"{name}-labels-idx1-ubyte.gz", 8)
    np.savez(tmp_path / "a.npz", **arrays)
    assert zoo.verify(KINDS[0], tmp_path / "a.npz") == ["hash", "outputs", "scores"]


@pytest.mark.backends
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_they_verify_on_other_backends(backend):
    command = "-m", "keras_ssl", "zoo", "verify", *KINDS
    output, _ = parts.finish(parts.start(*command, KERAS_BACKEND=backend))
    assert output.count("ok: hash, outputs") == len(KINDS)
