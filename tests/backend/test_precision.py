"""Mixed precision and the fast kernels give the plain float32 step."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_ssl._backend.cpu_kernels import swaps
from tests import parts


def change(method, policy="float32", **options):
    keras.config.set_dtype_policy(policy)
    model = parts.model(
        method, "nonneg", parts.regularizers(), keras.optimizers.SGD(0.1), **options
    )
    if policy == "mixed_float16":
        # From Keras's own start, the first steps overflow and are skipped.
        model.optimizer.dynamic_scale.assign(256)
    before = np.concatenate([w.numpy().ravel() for w in model.trainable_weights])
    model.fit(parts.views(), parts.labels(), verbose=0)
    return np.concatenate([w.numpy().ravel() for w in model.trainable_weights]) - before


@pytest.mark.parametrize(
    ("method", "policy"),
    [
        ("simclr", "mixed_float16"),
        ("moco", "mixed_bfloat16"),
        pytest.param("supervised", "mixed_bfloat16", marks=pytest.mark.slow),
        pytest.param("mae", "mixed_float16", marks=pytest.mark.slow),
    ],
)
def test_a_mixed_precision_step_has_the_same_size_and_direction(method, policy):
    full, mixed = change(method, run_eagerly=True), change(method, policy)
    assert np.linalg.norm(mixed) == pytest.approx(np.linalg.norm(full), rel=0.1)
    assert np.corrcoef(full, mixed)[0, 1] > 0.9


def run(make, shape, fast):
    keras.utils.set_random_seed(0)
    layer, x = make(), tf.random.normal(shape, mean=1.0)
    layer.build(shape)
    context = swaps.running([layer]) if fast else contextlib.nullcontext()
    with tf.GradientTape() as tape, context:
        assert fast == bool({"call", "convolution_op"} & set(vars(layer)))
        tape.watch(x)
        y = tf.cast(layer(x, training=True), "float32")
        total = tf.reduce_sum(y * tf.random.normal(y.shape))
    assert not {"call", "convolution_op"} & set(vars(layer))
    return [y, *tape.gradient(total, [x, *layer.trainable_weights]), *layer.get_weights()]


@pytest.mark.parametrize("shape", [(5, 4), (3, 2, 2, 4), (3, 2, 4)])
@pytest.mark.parametrize("affine", [True, False])
def test_fused_batch_norm_equals_the_stock_layer(shape, affine):
    def make():
        return keras.layers.BatchNormalization(momentum=0.5, center=affine, scale=affine)

    for ours, stock in zip(run(make, shape, True), run(make, shape, False), strict=True):
        np.testing.assert_allclose(ours, stock, atol=1e-4)


@pytest.mark.parametrize(("kernel", "strides"), [(1, 1), (1, 2), (3, 1), (3, 2), ((4, 2), (2, 3))])
@pytest.mark.parametrize("size", [(1, 1), (4, 4), (5, 3), (5, 5), (10, 10)])
def test_the_patch_convolution_equals_the_stock_layer(kernel, strides, size, monkeypatch):
    monkeypatch.setattr(swaps, "_SMALL_MAP", 25)

    def make(dtype):
        return lambda: keras.layers.Conv2D(6, kernel, strides, "same", dtype=dtype)

    # With few channels, the stock layer has the fault of the next test.
    shape = (2, *size, 16 if (kernel, strides) == (1, 2) else 3)
    results = run(make("mixed_bfloat16"), shape, True), run(make("float32"), shape, False)
    for ours, stock in zip(*results, strict=True):
        np.testing.assert_allclose(ours, stock, atol=0.03 * np.abs(stock).max())


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("shape", [(2, 10, 10, 3), (32, 32, 31, 1), (32, 32, 32, 4)])
def test_a_strided_1x1_kernel_on_few_channels_has_the_right_gradient(shape, padding):
    layer = keras.layers.Conv2D(8, 1, 2, padding, use_bias=False)
    layer.build(shape)
    x = np.random.default_rng(0).normal(size=shape).astype("float32")

    @tf.function(input_signature=[tf.TensorSpec((None, None, None, shape[-1]))])
    def gradient(images):
        with tf.GradientTape() as tape, swaps.running([layer]):
            total = tf.reduce_sum(layer(images) ** 2) / 2
        return tape.gradient(total, layer.trainable_weights)[0]

    pixels = x[:, ::2, ::2].reshape(-1, shape[-1])
    expected = pixels.T @ pixels @ layer.get_weights()[0][0, 0]
    np.testing.assert_allclose(gradient(x)[0, 0], expected, atol=1e-4 * np.abs(expected).max())
