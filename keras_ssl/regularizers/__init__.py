"""Penalties on an encoder's taps, which any method adds to its objective."""

from keras_ssl.regularizers._base import Regularizer
from keras_ssl.regularizers._baselines import L1, VarianceCovariance
from keras_ssl.regularizers._bottleneck import InformationBottleneck
from keras_ssl.regularizers._ldreg import LDReg
from keras_ssl.regularizers._spreading import KoLeo, SIGReg

__all__ = [
    "L1",
    "InformationBottleneck",
    "KoLeo",
    "LDReg",
    "Regularizer",
    "SIGReg",
    "VarianceCovariance",
]
