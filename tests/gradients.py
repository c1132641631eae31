"""A function's value and gradients, on whichever backend is in use."""

import keras
import numpy as np
from keras import ops


def value_and_gradients(function, *arrays):
    """The gradients are those of the summed value. An input that takes none gets zeros."""
    tensors = [ops.convert_to_tensor(array) for array in arrays]
    if keras.backend.backend() == "jax":
        import jax

        value, pull = jax.vjp(function, *tensors)
        gradients = pull(ops.ones_like(value))
    elif keras.backend.backend() == "torch":
        import torch

        value = function(*(tensor.requires_grad_() for tensor in tensors))
        gradients = torch.autograd.grad(value.sum(), tensors, materialize_grads=True)
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(tensors)
            value = function(*tensors)
        gradients = tape.gradient(value, tensors, unconnected_gradients="zero")
    return np.asarray(ops.convert_to_numpy(value)), [ops.convert_to_numpy(g) for g in gradients]
