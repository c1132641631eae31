"""Whether a backbone's weights are worth keeping."""

import keras

from keras_ssl._backend.graphs import walk

# Weights that usually start at zero, and the attributes that say whether they do.
_INITIALIZERS = {"bias": "bias_initializer", "beta": "beta_initializer"}


def declare(model: keras.Model) -> keras.Model:
    model.pretrained = True
    return model


def is_declared(backbone: keras.Layer) -> bool:
    """At any depth, so that wrapping a network changes nothing."""
    return any(getattr(layer, "pretrained", None) is True for layer in walk(backbone))


def shows_training(backbone: keras.Layer) -> bool:
    """Whether a weight that starts at zero has left it. No attribute survives a file; this does."""
    return any(
        isinstance(getattr(layer, initializer, None), keras.initializers.Zeros)
        and isinstance(weight := getattr(layer, name, None), keras.Variable)
        and weight.numpy().any()
        for layer in walk(backbone)
        for name, initializer in _INITIALIZERS.items()
    )
