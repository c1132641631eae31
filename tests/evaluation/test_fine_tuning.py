import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl.evaluation.internal import FineTuner
from tests import parts


@pytest.mark.slow
def test_it_starts_as_the_probe_improves_on_it_and_spares_the_encoder():
    sample = kssl.data.load(image_size=14)
    x, y = sample.x_train[:1000], 2 * sample.y_train[:1000]
    encoder = kssl.models.SimCLR(
        kssl.backbones.ConvNet((14, 14, 1), filters=(8, 16), strides=(2, 2), units=0)
    ).encoder
    before = encoder.get_weights()

    def accuracy(**options):
        classifier = kssl.evaluation.fine_tune(encoder, x, y, **options)
        return np.mean(classifier.predict(sample.x_test, verbose=0).argmax(1) == 2 * sample.y_test)

    features = [kssl.evaluation.features(encoder, each)["backbone"] for each in (x, sample.x_test)]
    probe = kssl.evaluation.linear_probe(features[0], y, features[1], 2 * sample.y_test)
    assert accuracy(epochs=0) == pytest.approx(probe, abs=0.002)
    assert accuracy(epochs=10, learning_rate=2e-3) > probe + 0.01
    for old, new in zip(before, encoder.get_weights(), strict=True):
        np.testing.assert_array_equal(old, new)


def test_diagnose_taps_measures_each_tap():
    encoder, images, labels = (
        parts.model(projector="topk").encoder,
        parts.images(40),
        parts.labels(40),
    )
    rows = kssl.evaluation.diagnose_taps(encoder, images, labels)
    found = {(row["tap"], row["metric"]): row["value"] for row in rows}
    code = kssl.evaluation.features(encoder, images)["code"]
    assert found["code", "sparsity"] == pytest.approx(1 - 4 / 32)
    assert found["code", "class_consistency"] == kssl.diagnostics.class_consistency(code, labels)


def test_an_earlier_round_leaves_no_trace_in_the_next():
    """The classes differ in one channel, which the encoder all but ignores at first."""
    x, y = parts.images(300, (2, 2, 3)), np.arange(300) % 2
    x[..., 2] = 255 * y[:, None, None]
    dense = keras.layers.Dense(1, use_bias=False)
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.GlobalAveragePooling2D(), dense]
    encoder = keras.Sequential([keras.Input((2, 2, 3)), *layers])
    dense.set_weights([np.float32([[1], [0], [0.1]])])
    options = {"epochs": 3, "learning_rate": 0.1, "augmenter": lambda batch, seeds: batch}
    features = kssl.evaluation.features(encoder, x)["backbone"]
    tuner = FineTuner(encoder, x, y, features, 2, **options)
    tuner.fit(np.arange(100))
    tuned = tuner.fit(np.arange(300))
    direct = kssl.evaluation.fine_tune(encoder, x, y, **options)
    np.testing.assert_allclose(parts.flat_weights(tuned), parts.flat_weights(direct), atol=1e-6)


def test_a_narrow_strided_1x1_kernel_trains_as_on_subsampled_images():
    """TensorFlow's own kernel gives it a wrong gradient on some processors."""
    x, y = parts.images(64, (32, 32, 4)), np.arange(64) % 2

    def tuned(images, strides):
        keras.utils.set_random_seed(0)
        layers = keras.layers.Conv2D(8, 1, strides), keras.layers.GlobalAveragePooling2D()
        start = keras.Input(images.shape[1:]), keras.layers.Rescaling(1 / 255)
        options = {"epochs": 2, "learning_rate": 0.01, "augmenter": lambda batch, seeds: batch}
        model = kssl.evaluation.fine_tune(keras.Sequential([*start, *layers]), images, y, **options)
        return next(w.numpy() for w in model.weights if w.shape == (1, 1, 4, 8))

    np.testing.assert_allclose(tuned(x, 2), tuned(x[:, ::2, ::2], 1), atol=1e-3)


@pytest.mark.parametrize(("is_depthwise", "rate"), [(False, 3e-4), (True, 3e-5)])
def test_a_depthwise_network_gets_the_lower_rate(is_depthwise, rate):
    layers, found = keras.layers, []
    convolution = layers.DepthwiseConv2D(3) if is_depthwise else layers.Conv2D(3, 3)
    parts = convolution, layers.BatchNormalization(), layers.GlobalAveragePooling2D()
    start = keras.Input((8, 8, 3))
    # The layers of another tap do not count.
    taps = {"backbone": keras.Sequential(parts)(start), "other": layers.DepthwiseConv2D(3)(start)}
    encoder = keras.Model(start, taps)

    class Watch(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            found.append(float(self.model.optimizer.learning_rate))

    images = np.random.default_rng(0).integers(0, 256, (8, 8, 8, 3), "uint8")
    kssl.evaluation.fine_tune(encoder, images, np.arange(8) % 2, epochs=1, callbacks=[Watch()])
    assert found == [pytest.approx(rate)]
