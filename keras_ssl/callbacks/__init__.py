"""Callbacks for `fit`."""

from keras_ssl.callbacks._monitor import Monitor

__all__ = ["Monitor"]
