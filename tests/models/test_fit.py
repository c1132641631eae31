"""`compile` and `fit` as a Keras user expects them."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_ssl as kssl
from keras_ssl import layers, models
from tests import parts
from tests.models.matrix import slow_but

Dataset = tf.data.Dataset


def steps(model):
    return int(model.optimizer.iterations.numpy())


class Loader(keras.utils.PyDataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return (parts.images(8, seed=index),)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda x, y: {"x": x, "batch_size": 8},
        lambda x, y: {"x": tf.constant(x), "y": y, "batch_size": 8, "validation_data": (x, y)},
        lambda x, y: {"x": np.r_[x, x], "batch_size": 8, "validation_split": 0.5},
        lambda x, y: {"x": Dataset.from_tensor_slices(x).batch(8)},
        lambda x, y: {"x": Dataset.from_tensor_slices((x, y)).batch(8).filter(lambda *_: True)},
        lambda x, y: {
            "x": Dataset.from_tensor_slices({"image": x, "id": ["a"] * 16}),
            "batch_size": 8,
        },
        lambda x, y: {"x": Dataset.from_tensors(x).repeat(), "steps_per_epoch": 2},
        lambda x, y: {"x": ((x,) for _ in range(9)), "steps_per_epoch": 2},
        lambda x, y: {"x": Loader()},
    ],
)
def test_every_kind_of_input_trains_to_the_end_of_the_schedule(arguments):
    model = parts.model(optimizer=keras.optimizers.SGD(), run_eagerly=True)
    given = arguments(parts.images(), parts.labels())
    history = model.fit(**given, epochs=2, verbose=0).history
    validated = any(key.startswith("validation") for key in given)
    assert set(history) == {"loss", "nt_xent", *(["val_loss", "val_nt_xent"] if validated else [])}
    assert (steps(model), int(model._clock.total_steps.numpy())) == (4, 4)


def test_the_default_rate_falls_over_each_fit_and_is_not_left_at_zero():
    model, rates = parts.model(run_eagerly=True), []
    note = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: rates.append(float(model.optimizer.learning_rate.numpy()))
    )
    for epochs in (4, 2):
        model.fit(parts.images(), epochs=epochs, callbacks=[note], verbose=0)
    note.on_epoch_begin()
    assert np.divide(rates, rates[0]) == pytest.approx([1, 0.75, 0.5, 0.25, 1, 0.5, 1])


def test_grey_arrays_need_no_channel_axis_in_validation_either():
    model, grey = models.SimCLR(parts.backbone((8, 8, 1))), parts.images(8, (8, 8))
    model.compile(run_eagerly=True)
    assert np.isfinite(model.fit(grey, validation_data=grey, verbose=0).history["val_loss"][0])


@pytest.mark.parametrize("count", [2, 7, 9, 17])
def test_small_arrays_always_take_a_step(count):
    model = parts.model(
        "barlow_twins", regularizers=[kssl.regularizers.LDReg(k=64)], run_eagerly=True
    )
    model.fit(parts.images(count), batch_size=8, verbose=0)
    assert steps(model) == max(1, count // 8)
    assert all(np.isfinite(w).all() for w in model.get_weights())
    assert (
        len(model.encoder.predict(parts.images(count), batch_size=8, verbose=0)["backbone"])
        == count
    )


@pytest.mark.parametrize("method", slow_but(["vicreg", "moco", "supcon", "mae"], "vicreg"))
def test_short_batches_of_a_data_set_stay_finite(method):
    # The micro-batch tests trace a step whose batch size is unknown.
    model = parts.model(method, regularizers=parts.regularizers(), run_eagerly=True)
    rows = Dataset.from_tensor_slices((parts.images(9), parts.labels(9)))
    model.fit(rows.batch(8).concatenate(rows.batch(7)), verbose=0)
    assert steps(model) == 4
    assert all(np.isfinite(w).all() for w in model.get_weights())


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (parts.images(0), "at least 2 images"),
        (parts.images(1), "at least 2 images"),
        (parts.images(4, (8, 8, 1)), r"\(height, width, 3\)"),
        (parts.images(4, (1, 8, 8, 3)), "at least 2 views"),
        (Dataset.from_tensor_slices(parts.images(7)).batch(8, drop_remainder=True), "no batch"),
        (Dataset.from_tensor_slices(parts.images(7)), "Batch it"),
        (Dataset.from_tensors(parts.images(7)).repeat(), "steps_per_epoch"),
    ],
)
def test_unusable_input_is_explained(x, message):
    with pytest.raises(ValueError, match=message):
        parts.model().fit(x, verbose=0)


def test_pixels_between_0_and_1_warn():
    with pytest.warns(UserWarning, match="0-255"):
        parts.model(run_eagerly=True).fit(parts.images() / 255, verbose=0)


def test_the_step_is_traced_once_over_many_fits():
    traces = []

    class Counting(models.SimCLR):
        def after_step(self, outputs):
            traces.append(1)

    model = Counting(parts.backbone())
    model.compile()
    for epochs in (1, 3, 2):
        model.fit(parts.images(20), batch_size=8, epochs=epochs, verbose=0)
    assert (steps(model), len(traces)) == (12, 1)


def test_stock_callbacks_work(tmp_path):
    model = parts.model("moco")
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "last.keras"),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.EarlyStopping("loss", min_delta=100, patience=1),
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.25),
    ]
    model.fit(parts.images(), batch_size=8, epochs=9, callbacks=callbacks, verbose=0)
    loaded = keras.saving.load_model(tmp_path / "last.keras")
    assert (steps(loaded), float(model.optimizer.learning_rate.numpy())) == (4, 0.25)
    np.testing.assert_array_equal(loaded.queue.numpy(), model.queue.numpy())
    assert (tmp_path / "log.csv").read_text().startswith("epoch,info_nce,loss")


def test_a_regularizer_waits_for_its_epoch_and_twins_get_their_own_names():
    twins = [kssl.regularizers.L1(start_epoch=2), kssl.regularizers.L1(tap="backbone")]
    model = parts.model(regularizers=twins)
    history = model.fit(parts.images(), batch_size=8, epochs=3, verbose=0).history
    assert [value > 0 for value in history["l1"]] == [False, False, True]
    assert min(history["l1_2"]) > 0


def test_a_non_finite_term_is_named():
    class Broken(kssl.regularizers.Regularizer):
        def penalty(self, views):
            return keras.ops.log(-1.0)

    model = parts.model(regularizers=[Broken(1.0)], run_eagerly=True)
    with pytest.raises(FloatingPointError, match="at batch 1 of this epoch, in `broken`"):
        model.fit(parts.images(), verbose=0)


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(6, kernel_regularizer="l2")

    def call(self, images):
        return self.dense(keras.ops.reshape(images, (-1, 32, 32 * 3)))


@pytest.mark.parametrize(
    "backbone",
    [Subclassed, lambda: keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(6)])],
)
def test_a_backbone_of_fixed_and_unknown_size_gets_full_views(backbone):
    model = models.BYOL(backbone())
    model.compile(run_eagerly=True)
    history = model.fit(parts.images(4, (32, 32, 3)), verbose=0).history
    assert model.encoder.output["backbone"].shape == (None, 6)
    assert ("layer_losses" in history) == (backbone is Subclassed)


def test_pixels_are_scaled_exactly_once():
    plain = keras.Sequential([keras.Input(parts.SHAPE), keras.layers.Identity()])
    scaling = keras.Sequential([keras.Input(parts.SHAPE), keras.layers.Rescaling(1 / 192)])
    for backbone in (plain, scaling):
        features = models.SimCLR(backbone).encoder(np.full((1, *parts.SHAPE), 192))["backbone"]
        np.testing.assert_allclose(features, 1, rtol=1e-6)


def test_views_may_differ_in_size_and_come_from_any_layer():
    augmenters = [layers.Augmenter(), layers.Augmenter(5), keras.layers.RandomFlip()]
    model = models.SimCLR(parts.backbone(), augmenter=augmenters)
    model.compile(loss=keras.losses.MeanSquaredError())
    assert model.fit(parts.images(), verbose=0).history["mean_squared_error"][0] > 0
    with pytest.raises(ValueError, match="incompatible"):
        model.encoder(parts.images(2, (5, 5, 3)))


def test_a_saved_backbone_names_no_class_of_ours():
    backbone = kssl.backbones.ConvNet(parts.SHAPE, filters=4, strides=2, units=8)
    assert "keras_ssl" not in backbone.to_json()


@pytest.mark.slow
def test_a_backbone_loads_in_plain_keras(tmp_path):
    model = models.SimCLR(kssl.backbones.ConvNet(parts.SHAPE, filters=4, strides=2, units=8))
    model.compile(run_eagerly=True)
    model.fit(parts.images(), verbose=0)
    model.backbone.save(tmp_path / "backbone.keras")
    code = (
        "import sys; sys.modules['keras_ssl'] = None; import keras;"
        "print(*keras.saving.load_model(sys.argv[1])(keras.ops.ones((1, 8, 8, 3)))[0].numpy())"
    )
    output, _ = parts.finish(parts.start("-c", code, tmp_path / "backbone.keras"))
    expected = model.encoder(np.ones((1, 8, 8, 3)))["backbone"][0]
    np.testing.assert_allclose(np.float32(output.split()), expected, atol=1e-6)
