import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_ssl as kssl
from keras_ssl._backend.cpu_kernels import winograd


def with_gradients(convolve, x, kernel, dy):
    with tf.GradientTape() as tape:
        tape.watch([x, kernel])
        y = convolve(x, kernel)
    return [y, *tape.gradient(y, [x, kernel], dy)]


@pytest.fixture
def filtered(monkeypatch):
    """The shapes that minimal filtering was given."""
    shapes, convolve = [], winograd.convolve

    def spy(x, kernel, stride):
        shapes.append(tuple(x.shape))
        return convolve(x, kernel, stride)

    monkeypatch.setattr(winograd, "convolve", spy)
    return shapes


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("height", range(1, 13))
def test_values_and_gradients_equal_the_stock_convolution(height, stride):
    def ours(x, kernel):
        return winograd.convolve(x, kernel, stride)

    def stock(x, kernel):
        return tf.nn.conv2d(x, kernel, stride, "SAME")

    generator, size = np.random.default_rng(height), (height, 5 * height % 12 + 1)
    shapes = (2, *size, 3), (3, 3, 3, 4), (2, *(-(-side // stride) for side in size), 4)
    arguments = [tf.constant(generator.normal(1, 1, shape), "float32") for shape in shapes]
    results = with_gradients(ours, *arguments), with_gradients(stock, *arguments)
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("batch", [0, 3])
def test_a_batch_of_unknown_size_may_be_empty(batch):
    kernel = tf.ones((3, 3, 2, 4))

    @tf.function(input_signature=[tf.TensorSpec((None, 7, 3, 2))], autograph=False)
    def run(x):
        assert winograd.convolve(x, kernel).shape.as_list() == [None, 7, 3, 4]
        return with_gradients(winograd.convolve, x, kernel, None)

    y, dx, dw = run(tf.ones((batch, 7, 3, 2)))
    assert (y.shape, dx.shape) == ((batch, 7, 3, 4), (batch, 7, 3, 2))
    np.testing.assert_allclose(dw[1, 1], 21 * batch, rtol=1e-4)


def test_training_uses_it_for_the_wide_layers_only_and_takes_the_same_step(filtered, monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (32, 8, 8, 3), "uint8")

    def change():
        keras.utils.set_random_seed(0)
        backbone = kssl.backbones.ConvNet(
            (8, 8, 3), filters=(8, 64, 128, 128), strides=(2, 1, 1, 2), units=128
        )
        model = kssl.models.SimCLR(backbone=backbone, projector=kssl.layers.Projector((8,)))
        model.compile(keras.optimizers.SGD(0.1))
        before = np.concatenate([x.ravel() for x in backbone.get_weights()])
        model.fit(images, batch_size=32, shuffle=False, verbose=0)
        return np.concatenate([x.ravel() for x in backbone.get_weights()]) - before

    ours = change()
    assert {shape[1:] for shape in filtered} == {(4, 4, 64), (4, 4, 128)}
    monkeypatch.setattr(winograd, "pays", lambda *_: False)
    expected = change()
    assert np.linalg.norm(ours - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "shape", [(8, 4, 4, 128), (64, 13, 4, 128), (64, None, None, 128), (64, 4, 4, 32)]
)
def test_small_batches_large_maps_and_narrow_layers_are_left_alone(shape):
    assert winograd.pays((None, 12, 4, 128), 128)
    assert not winograd.pays(shape, 128)
