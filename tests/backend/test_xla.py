"""What one GPU runs by default."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_ssl as kssl
from keras_ssl.losses import _partition
from tests import parts

# Each method, each head and each regularizer at least once.
TRIPLES = list(zip(parts.CLASSES, itertools.cycle(parts.PROJECTORS), itertools.cycle(range(4))))


def assert_equals_eager(x, method, projector, regularizer, **options):
    """In batches of 8 and 6."""
    data, found = tf.data.Dataset.from_tensor_slices((x, parts.labels(14))).batch(8), []
    for mode in ("jit_compile", "run_eagerly"):
        chosen, optimizer = [parts.regularizers()[regularizer]], keras.optimizers.SGD(0.01)
        model = parts.model(method, projector, chosen, optimizer, **options, **{mode: True})
        model.fit(data, verbose=0)
        assert getattr(model, mode)
        found.append(parts.flat_weights(model))
    np.testing.assert_allclose(*found, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "projector", "regularizer"), TRIPLES)
def test_a_short_last_batch_gives_the_eager_result(method, projector, regularizer):
    x = parts.images(14) if method == "simclr" else parts.views(14)
    assert_equals_eager(x, method, projector, regularizer)


@pytest.mark.slow
def test_micro_batches_compile():
    assert_equals_eager(parts.views(14), "simsiam", "mlp", 0, micro_batch_size=4)


@pytest.mark.slow
def test_a_live_teacher_and_its_token_term_compile():
    teacher, found = parts.backbone((12, 12, 3)), []
    for mode in ("jit_compile", "run_eagerly"):
        keras.utils.set_random_seed(0)
        model = kssl.models.Distillation(parts.backbone(), teacher=teacher, live=True)
        model.compile(keras.optimizers.SGD(0.01), **{mode: True})
        model.fit(parts.views(), verbose=0)
        found.append(parts.flat_weights(model))
    np.testing.assert_allclose(*found, atol=2e-4)


@pytest.mark.slow
def test_the_loss_of_a_large_batch_compiles(monkeypatch):
    monkeypatch.setattr(_partition, "_MOST_ROWS_AT_ONCE", 8)
    monkeypatch.setattr(_partition, "_BLOCK", 8)
    assert_equals_eager(parts.views(14), "simclr", "none", 3)


@pytest.mark.slow
def test_ldreg_takes_a_short_batch_and_then_another_batch_size():
    model = parts.model("simclr", "mlp", [kssl.regularizers.LDReg()], "sgd", jit_compile=True)
    views = tf.data.Dataset.from_tensor_slices(parts.views(22))
    losses = [model.fit(x, verbose=0).history["ldreg"] for x in (views.batch(8), parts.views(5))]
    assert np.isfinite(losses).all()
    assert (model.jit_compile, int(model.optimizer.iterations)) == (True, 4)


class BeyondXla(keras.layers.Layer):
    def call(self, images, training=None):
        count = tf.shape(images)[0]
        boxes = tf.tile([[0.1, 0.1, 0.9, 0.9]], (count, 1))
        return tf.image.crop_and_resize(images, boxes, tf.range(count), parts.SHAPE[:2])


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(kssl.models.Method, "_resolve_auto_jit_compile", lambda self: True)


def fit_with(augmenter, **options):
    model = kssl.models.SimCLR(parts.backbone(), parts.PROJECTORS["mlp"](), augmenter=augmenter)
    model.compile(keras.optimizers.SGD(0.1), **options)
    assert model.jit_compile
    model.fit(parts.images(), batch_size=8, verbose=0)
    return int(model.optimizer.iterations)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_auto_goes_on_without_xla_and_loses_no_batch():
    with pytest.warns(UserWarning, match="goes on without"):
        assert fit_with(BeyondXla()) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="CropAndResize"):
        fit_with(BeyondXla(), jit_compile=True)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_an_error_in_the_data_does_not_pass_for_one_of_xla():
    def checked(number):
        with tf.control_dependencies([tf.debugging.assert_less(number, 1, message="corrupt")]):
            return tf.identity(parts.views(4))

    model = parts.model(optimizer="sgd")
    with pytest.raises(tf.errors.InvalidArgumentError, match="corrupt"):
        model.fit(tf.data.Dataset.from_tensor_slices([0, 1, 0]).map(checked), verbose=0)
    assert model.jit_compile


@pytest.mark.extras
@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_keras_cv_crop_trains():
    import keras_cv

    crop = keras_cv.layers.RandomCropAndResize(parts.SHAPE[:2], (0.3, 1.0), (0.75, 1.33))
    assert fit_with(crop) == 2


def test_features_do_without_xla_where_it_lacks_an_operation():
    given, images = keras.Input(parts.SHAPE), parts.images(4)
    encoder = keras.Model(given, keras.ops.image.resize(given, (5, 5), "bicubic"))
    encoder.compile(jit_compile=True)
    expected = np.reshape(encoder(images.astype("float32")), (4, -1))
    for _ in range(2):
        found = kssl.evaluation.features(encoder, images)["backbone"]
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert not encoder.jit_compile
