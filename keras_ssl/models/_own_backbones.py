"""Fits a user's backbone to an encoder, and points out what would go wrong in silence."""

from typing import Any

import keras
from keras import layers

from keras_ssl._backend.graphs import is_graph, walk
from keras_ssl._base import notes
from keras_ssl._maths import Tensor

_SCALING_LAYERS = (layers.Rescaling, layers.Normalization)
_ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide", "TrueDivide", "Lambda")
_FEATURE_KEYS = ("backbone", "features", "pooled_output", "pooler_output")


def scales_itself(backbone: keras.Layer) -> bool:
    if any(isinstance(layer, _SCALING_LAYERS) for layer in walk(backbone)):
        return True
    given = "The backbone is given `pixels / 64 - 2`"
    if any(type(layer).__module__.startswith("keras_hub.src.models") for layer in walk(backbone)):
        notes.warn(
            f"{given}, and a KerasHub network expects the scaling of its own preprocessor. Open it "
            "with `kssl.backbones.pretrained`, or put a `keras.layers.Rescaling` before it."
        )
    elif _computes_on_pixels(backbone):
        notes.warn(
            f"{given}, and seems to scale them again, as `x / 255` or `preprocess_input` would. To "
            "be given pixels from 0 to 255, begin it with `keras.layers.Rescaling(1.0)`."
        )
    return False


def _computes_on_pixels(backbone: keras.Layer) -> bool:
    """Whether there is arithmetic before the first weight."""
    if not is_graph(backbone):
        return False
    for operation in getattr(backbone, "operations", backbone.layers):
        if type(operation).__name__ in _ARITHMETIC or _computes_on_pixels(operation):
            return True
        if getattr(operation, "weights", None):
            break
    return False


def features_among(outputs: Any) -> Tensor:
    """Of a list or a dict of outputs, the one that is named as features, or else the last."""
    if not isinstance(outputs, dict | list | tuple) or not outputs:
        return outputs
    parts = outputs if isinstance(outputs, dict) else dict(enumerate(outputs))
    places = list(parts)
    named = [key for key in _FEATURE_KEYS if key in places]
    chosen = parts[named[0] if named else places[-1]]
    if len(places) > 1 and not named:
        notes.warn(
            f"The backbone has {len(places)} outputs, and the last one, {places[-1]!r}, is taken "
            "as its features. For another, wrap it in a model that returns only that."
        )
    return features_among(chosen)
