import json
import shutil

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_ssl as kssl
from keras_ssl import zoo
from keras_ssl.zoo.internal import load_model
from tests import parts
from tests.zoo import editing

KERNEL = "layers/functional/layers/conv2d/vars/0"


def test_every_kind_of_local_source_gives_the_same_tap(run, entry, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_ZOO", str(entry.parent))
    expected = keras.saving.load_model(run / "encoder.keras")(parts.images())["projection"]
    for source in ("mine", entry, entry / "manifest.json", run, run / "encoder.keras"):
        np.testing.assert_array_equal(zoo.load(source, "projection")(parts.images()), expected)
    with pytest.raises(FileNotFoundError, match="Did you mean 'mine'"):
        zoo.load("mien")


def test_a_users_name_comes_before_a_bundled_one(entry, tmp_path, monkeypatch):
    name = zoo.list_models()[0]
    shutil.copytree(entry, tmp_path / name)
    monkeypatch.setenv("KERAS_SSL_ZOO", str(tmp_path))
    assert zoo.info(name)["name"] == "mine"


@pytest.mark.parametrize("backbone", [parts.backbone, parts.vit])
def test_other_sizes_work_in_calls_in_graphs_and_after_saving(tmp_path, backbone):
    kssl.models.SimCLR(backbone()).encoder.save(tmp_path / "a.keras")
    model = zoo.load(tmp_path / "a.keras", "projection")
    for shape in (parts.SHAPE, (20, 12, 3)):
        images = parts.images(2, shape)
        fixed = zoo.load(tmp_path / "a.keras", "projection", input_shape=shape)
        assert fixed.input_shape[1:] == shape
        np.testing.assert_allclose(model.predict_on_batch(images), fixed(images), atol=1e-4)
    keras.Sequential([keras.Input(shape), model]).save(tmp_path / "b.keras")
    again = keras.saving.load_model(tmp_path / "b.keras")
    np.testing.assert_allclose(again(images), fixed(images), atol=1e-4)


def test_a_model_of_any_size_has_usable_layers_and_remembers_its_size(entry, tmp_path):
    model = zoo.load(entry)
    assert model.input_shape == (None, None, None, 3)
    part = keras.Model(model.input, model.get_layer("head_1_tap").output)
    np.testing.assert_array_equal(part(parts.images()), model(parts.images())["head_1"])
    for saved in (model, part, zoo.load(entry, "backbone")):
        saved.save(tmp_path / "a.keras")
        found = kssl.runs.export(tmp_path / "a.keras", tmp_path / "b.keras", overwrite=True)
        assert found["input_shape"][1:] == parts.SHAPE


def test_grey_images_may_lack_their_channel_but_not_their_batch():
    model, images = (
        zoo.load("fashion-mnist-simclr-nonneg", "backbone"),
        parts.images(2, (28, 28, 1)),
    )
    assert model.predict(images[..., 0], verbose=0).shape == (2, 512)
    with pytest.raises(ValueError, match=r"Expected a batch .* \(28, 28, 1\)"):
        model.predict(images[0], verbose=0)


def test_a_network_that_flattens_keeps_its_size(tmp_path):
    flat = keras.Sequential([keras.Input(parts.SHAPE), keras.layers.Flatten()])
    kssl.models.SimCLR(flat).encoder.save(tmp_path / "a.keras")
    assert zoo.load(tmp_path / "a.keras").input_shape[1:] == parts.SHAPE
    with pytest.raises(ValueError, match=r"shape \(8, 8, 3\), and cannot take \(9, 9, 3\)"):
        zoo.load(tmp_path / "a.keras", input_shape=(9, 9, 3))


@pytest.mark.slow
def test_a_loaded_model_is_pretrained_further_and_fine_tuned_at_another_size(entry):
    images, backbone = parts.images(16, (12, 12, 3)), zoo.load(entry, "backbone")
    before = backbone.get_weights()[0]
    model = kssl.models.SimCLR(backbone)
    model.compile()
    model.fit(images, verbose=0)
    assert model.encoder.input_shape[1:] == (12, 12, 3)
    assert 0 < np.abs(backbone.get_weights()[0] - before).max() < 0.01
    classifier = kssl.evaluation.fine_tune(zoo.load(entry), images, parts.labels(), epochs=1)
    assert classifier(images).shape == (16, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: (x / "encoder.keras").write_bytes(b"PK"), "SHA-256"),
        (lambda x: editing.weights(x, lambda file: file.pop(KERNEL)), "Cannot load"),
        (
            lambda x: editing.weights(x, lambda file: file.copy(KERNEL, "layers/dense/vars/0")),
            "384 of its weights match no layer",
        ),
        (lambda x: editing.manifest(x, taps={"projection": 9}), "its manifest expects"),
        (lambda x: editing.manifest(x, format=2), "Upgrade keras-ssl"),
        (lambda x: editing.manifest(x, weights={"location": "../encoder.keras"}), "a file name"),
        (lambda x: (x / "manifest.json").write_text(" " * 2**21), "larger than 1 MiB"),
    ],
    ids=["hash", "missing", "spare", "taps", "format", "outside", "huge"],
)
def test_a_damaged_folder_is_refused(entry, tmp_path, change, message):
    change(shutil.copytree(entry, tmp_path / "a"))
    with pytest.raises(ValueError, match=message):
        zoo.load(tmp_path / "a")


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@given(st.sampled_from(["weights", "backbone", "scored_on", "results"]), JSON.filter(bool))
def test_a_field_of_the_wrong_form_is_named(entry, tmp_path_factory, field, value):
    file = tmp_path_factory.mktemp("edited") / "manifest.json"
    file.write_text(json.dumps({**zoo.info(entry), field: value}))
    with pytest.raises(ValueError, match=f"`{field}.*` is wrong"):
        zoo.info(file)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", None),
        ("input_shape", [8, 8]),
        ("input_shape", [8, 8, True]),
        ("taps", {"projection": "8"}),
        ("outputs", {"projection": ["1"]}),
        ("weights", {"size": 2**33 + 1}),
        ("weights", {"sha256": "0" * 64 + "\n"}),
        *(("weights", {"location": x}) for x in ("", ".a", "a/b", "a\\b", "c:a", "a\0", "ftp://a")),
        ("backbone", {"source": "hf://a/b", "files": {"../a": "0" * 64}}),
        ("backbone", {"source": "/a", "files": {}}),
    ],
)
def test_a_field_that_is_nearly_right_is_refused_in_one_line(entry, tmp_path, field, value):
    shutil.copy(entry / "manifest.json", tmp_path)
    editing.manifest(tmp_path, **{field: value})
    with pytest.raises(
        ValueError, match=rf"^In .*, `{field}.*` is wrong: .*\. Received .*zoo add`\.$"
    ):
        zoo.info(tmp_path)


def test_code_in_a_file_is_refused_even_if_keras_would_run_it(tmp_path):
    layers = [keras.Input(parts.SHAPE), keras.layers.Lambda(lambda x: x)]
    keras.Sequential(layers).save(path := tmp_path / "a.keras")
    keras.config.enable_unsafe_deserialization()
    try:
        keras.saving.load_model(path)
        with pytest.raises(ValueError, match="which would run code from the file"):
            zoo.load(path)
    finally:
        # The only public way back to the safe mode.
        keras.backend.clear_session(free_memory=False)
    with pytest.raises(ValueError, match="unsafe"):
        keras.saving.load_model(path)


def test_a_size_is_read_from_a_format_1_name_and_otherwise_assumed_aloud(tmp_path):
    def size(name):
        images = keras.Input((None, None, 3), name=name)
        keras.Model(images, keras.layers.Conv2D(2, 1)(images)).save(tmp_path / "a.keras")
        return load_model(tmp_path / "a.keras").preprocessing.size

    assert size("images_usually_8x12") == (8, 12)
    with pytest.warns(UserWarning, match="112x112 is assumed"):
        assert size("images") == (112, 112)
