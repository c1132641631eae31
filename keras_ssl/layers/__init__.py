"""Projection heads and augmentation."""

from keras_ssl.layers._augmenter import Augmenter
from keras_ssl.layers._projectors import (
    NonNegProjector,
    Projector,
    QuantizedProjector,
    ReweightingProjector,
    TopKProjector,
)

__all__ = [
    "Augmenter",
    "NonNegProjector",
    "Projector",
    "QuantizedProjector",
    "ReweightingProjector",
    "TopKProjector",
]
