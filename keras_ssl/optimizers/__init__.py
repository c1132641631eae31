"""Optimizers and a schedule that Keras lacks."""

from keras_ssl.optimizers._lars import LARS
from keras_ssl.optimizers._muon import Muon
from keras_ssl.optimizers._schedule import WarmupDecay

__all__ = ["LARS", "Muon", "WarmupDecay"]
