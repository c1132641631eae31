"""The public parts, and where "pretrained" comes from."""

import pickle

import keras
import numpy as np
import pytest
from keras import ops

import keras_ssl as kssl
from keras_ssl import models
from tests import parts


class Follower(models.Method):
    """A user's method, made of public parts only."""

    def build(self, input_shape):
        super().build(input_shape)
        self.teacher = models.Teacher(self.encoder, momentum=0.5)
        self.memory = models.Queue(20, 8)
        self.notes = models.Queue(2, 2)

    def forward(self, views, training):
        key = self.teacher(views[1], training=training)["projection"]
        return [{**super().forward(views[:1], training)[0], "key": key}]

    def objective(self, outputs, labels):
        loss = kssl.losses.InfoNCE()
        return {"own": loss(outputs[0]["projection"], outputs[0]["key"], self.memory)}

    def after_step(self, outputs):
        self.teacher.follow(self.encoder, self.run_progress())
        self.memory.push(outputs[0]["key"])
        self.notes.push(
            ops.stack([self.run_progress(), ops.cast(self.step_seed(), "float32")])[None]
        )


@pytest.mark.slow
def test_a_method_of_public_parts_trains_and_saves(tmp_path):
    model = Follower(parts.backbone(), parts.PROJECTORS["mlp"]())
    model.compile(micro_batch_size=3)
    before = model.teacher.get_weights()[0], model.memory.numpy()
    model.fit(parts.images(), batch_size=8, verbose=0)
    assert (model.teacher.get_weights()[0] != before[0]).any()
    np.testing.assert_array_equal(model.memory.numpy()[16:], before[1][:4])
    progress, seeds = model.notes.numpy().T
    assert progress.tolist() == [0.5, 0]
    assert seeds[0] != seeds[1]
    model.save(tmp_path / "a.keras")
    loaded = keras.saving.load_model(tmp_path / "a.keras", {"Follower": Follower})
    np.testing.assert_array_equal(parts.flat_weights(loaded), parts.flat_weights(model))


def test_a_frozen_teacher_changes_neither_itself_nor_its_source():
    network, images = parts.backbone(), parts.images().astype("float32")
    teacher, before = models.Teacher(network), parts.flat_weights(network)
    np.testing.assert_array_equal(teacher(images, training=True), network(images, training=False))
    teacher.follow(parts.backbone())
    np.testing.assert_array_equal(parts.flat_weights(teacher), before)
    assert len(network.trainable_weights) == 3


def test_a_queue_refuses_rows_of_another_width():
    with pytest.raises(ValueError, match=r"takes \(rows, 2\). Received shape \(1, 3\)"):
        models.Queue(4, 2).push(np.ones((1, 3)))


def optimizer_of(backbone, **options):
    model = models.SimCLR(backbone, **options)
    model.compile()
    return type(model.optimizer).__name__


@pytest.fixture
def loaded(tmp_path):
    backbone = parts.backbone()
    backbone.layers[1].beta.assign(np.full(12, 0.1))
    backbone.save(tmp_path / "a.keras")
    return kssl.zoo.load(tmp_path / "a.keras", "backbone", input_shape=parts.SHAPE)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_pretrained_backbone_stays_so_when_wrapped_or_saved_in_a_method(loaded, tmp_path):
    wrapped = keras.Sequential([keras.Input(parts.SHAPE), loaded, keras.layers.Dense(4)])
    assert optimizer_of(wrapped) == "AdamW"
    assert optimizer_of(wrapped, pretrained=False) == "Muon"
    model = models.SimCLR(wrapped)
    model.compile()
    model.save(tmp_path / "b.keras")
    assert keras.saving.load_model(tmp_path / "b.keras").pretrained


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_name_says_nothing():
    named = keras.Sequential(parts.backbone().layers, name="pretrained_backbone")
    assert optimizer_of(named) == "Muon"
    assert optimizer_of(named, pretrained=True) == "AdamW"


def test_trained_weights_from_anywhere_are_kept_with_a_warning(loaded, tmp_path):
    loaded.save(tmp_path / "b.keras")
    with pytest.warns(UserWarning, match="has been trained.*pretrained=False"):
        assert optimizer_of(keras.saving.load_model(tmp_path / "b.keras")) == "AdamW"


def test_an_encoder_checks_its_input_and_is_still_a_stock_model(tmp_path):
    encoder = models.SimCLR(parts.backbone()).encoder
    assert type(encoder) is type(keras.Model(encoder.input, encoder.output))
    with pytest.raises(ValueError, match=r"use x\[None\]"):
        encoder.predict(parts.images()[0], verbose=0)
    with pytest.warns(UserWarning, match="0-255"):
        encoder.predict(parts.images() / 255, verbose=0)
    copy = pickle.loads(pickle.dumps(encoder))
    assert type(copy) is type(keras.Model(encoder.input, encoder.output))
