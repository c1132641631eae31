"""The kernels that stand in for stock layers on a CPU give the same values and gradients."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from keras_ssl._backend.cpu_kernels import fused, swaps


def results(layer, x, is_swapped):
    with (
        tf.GradientTape() as tape,
        swaps.running([layer]) if is_swapped else contextlib.nullcontext(),
    ):
        assert ("call" in vars(layer)) == is_swapped
        tape.watch(x)
        y = layer(x, training=False) if isinstance(layer, layers.BatchNormalization) else layer(x)
        total = tf.reduce_sum(tf.sin(tf.cast(y, "float32")))
    return [y, *tape.gradient(total, [x, *(v.value for v in layer.trainable_weights)])]


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.DepthwiseConv2D(5, padding="same", activation="relu"),
        lambda: layers.DepthwiseConv2D(5, 2, use_bias=False),
        lambda: layers.DepthwiseConv2D((3, 7), padding="same"),
        lambda: layers.DepthwiseConv2D(3, 2),
        lambda: layers.Dense(4, "gelu"),
        lambda: layers.Rescaling([0.5, 1, 2, 1, 1, 1], [0, 1, 2, 3, 4, 5]),
        layers.BatchNormalization,
        layers.LayerNormalization,
        lambda: layers.Activation("hard_silu"),
    ],
)
def test_values_and_gradients_are_those_of_the_stock_layer(make, policy, monkeypatch):
    monkeypatch.setattr(fused, "_NARROWEST", 1)
    keras.config.set_dtype_policy(policy)
    random = np.random.default_rng(0)
    layer, x = make(), tf.constant(random.normal(size=(3, 9, 12, 6)), "float32")
    layer.build(x.shape)
    layer.set_weights([random.uniform(0.05, 0.3, each.shape) for each in layer.weights])
    tolerance = 1e-5 if policy == "float32" else 0.08
    for found, expected in zip(results(layer, x, True), results(layer, x, False), strict=True):
        found, expected = (tf.cast(each, "float32").numpy() for each in (found, expected))
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("filters", [6, 24])
def test_a_block_trains_as_the_stock_layers_do(filters):
    """With 24 filters, the norm's statistics come from the convolution's input."""
    convolution = layers.Conv2D(filters, 1, padding="same", use_bias=False)
    parts = [convolution, layers.BatchNormalization(momentum=0.5), layers.Activation("hard_silu")]
    block = keras.Sequential([keras.Input((5, 5, 6)), *parts])
    parts[1].gamma.assign(np.linspace(1, 3, filters))
    x, start, found = tf.random.normal((4, 5, 5, 6), 2.0, seed=0), block.get_weights(), []
    for context in (swaps.running(parts), contextlib.nullcontext()):
        block.set_weights(start)
        with tf.GradientTape() as tape, context:
            tape.watch(x)
            total = tf.reduce_sum(tf.sin(block(x, training=True)))
        gradients = tape.gradient(total, [x, *(v.value for v in block.trainable_weights)])
        found.append([total, *gradients, *block.get_weights()])
    for ours, stock in zip(*found, strict=True):
        np.testing.assert_allclose(ours, stock, rtol=1e-3, atol=1e-3)
