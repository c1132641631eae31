"""Batch norm in fewer passes over memory than Keras takes."""

import keras
import tensorflow as tf

from keras_ssl._maths import Tensor

_BatchNorm = keras.layers.BatchNormalization


def fits(layer: keras.Layer) -> bool:
    return (
        type(layer) is _BatchNorm
        and layer.built
        and not layer.synchronized
        and layer.variable_dtype == "float32"
        and not getattr(layer, "renorm", False)
        # The kernel's lower limit.
        and layer.epsilon >= 1e-5
    )


def call(
    layer: keras.Layer, inputs: Tensor, training: bool | None = None, mask: Tensor | None = None
) -> Tensor:
    """Batch norm through TensorFlow's fused kernel, which Keras does not use."""
    rank = len(inputs.shape)
    is_fixed = not (training and layer.trainable)
    is_last = layer.axis in (-1, rank - 1)
    # In float32, TensorFlow fuses fixed statistics and what follows into kernels that it lacks.
    ranks = (2, 4) if not is_fixed else (4,) * (layer.compute_dtype == "bfloat16")
    if mask is not None or not is_last or rank not in ranks:
        return _BatchNorm.call(layer, inputs, training=training, mask=mask)
    width = inputs.shape[-1]
    x = tf.cast(inputs, layer.compute_dtype)
    scale = tf.convert_to_tensor(layer.gamma) if layer.scale else tf.ones(width)
    offset = tf.convert_to_tensor(layer.beta) if layer.center else tf.zeros(width)
    if is_fixed:
        fixed = map(tf.convert_to_tensor, (layer.moving_mean, layer.moving_variance))
        options = {"epsilon": layer.epsilon, "is_training": False}
        return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, *fixed, **options)[0]
    if (factors := getattr(inputs, "widened", None)) is not None and x.dtype == tf.float32:
        narrow, kernel = factors
        outputs, mean, variance = _normalized_product(narrow, kernel, scale, offset, layer.epsilon)
    else:
        outputs, mean, variance = _normalized(x, scale, offset, layer.epsilon)
    for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(layer.momentum * moving + (1 - layer.momentum) * value)
    return tf.ensure_shape(tf.reshape(outputs, tf.shape(x)), x.shape)


def _normalized(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    """With the mean and the variance."""
    dtype, width = x.dtype, x.shape[-1]
    # In bfloat16, oneDNN has a quick kernel only for whole vector registers.
    x = tf.cast(x, "float32") if dtype == tf.bfloat16 and width % 16 else x
    # With each pixel as an image of its own, the float32 kernel shares the work out best.
    x = x if x.shape.rank == 4 and x.dtype != tf.float32 else tf.reshape(x, (-1, 1, 1, width))
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, scale, offset, epsilon=epsilon)
    # The kernel reports the sample variance, and Keras tracks the population's.
    count = tf.cast(tf.size(x, tf.int64) // width, "float32")
    return tf.cast(outputs, dtype), mean, variance * (count - 1) / count


def _normalized_product(
    rows: Tensor, kernel: Tensor, scale: Tensor, offset: Tensor, epsilon: float
) -> tuple[Tensor, ...]:
    """The same of `rows @ kernel`, from the covariance of the rows, which are much narrower.

    The norm then folds into the kernel, and neither it nor its gradient passes over the product.
    """
    centre = tf.reduce_mean(rows, axis=0, keepdims=True)
    rows = rows - centre
    covariance = tf.matmul(rows, rows, transpose_a=True) / tf.cast(tf.shape(rows)[0], rows.dtype)
    variance = tf.nn.relu(tf.reduce_sum(kernel * (covariance @ kernel), axis=0))
    outputs = tf.nn.bias_add(rows @ (kernel * (scale * tf.math.rsqrt(variance + epsilon))), offset)
    return outputs, (centre @ kernel)[0], variance
