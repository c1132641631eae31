"""Trained encoders: those that ship with the package, and your own."""

from keras_ssl.zoo._converting._convert import convert
from keras_ssl.zoo._loading import load
from keras_ssl.zoo._publishing import add, score
from keras_ssl.zoo._registry import info, list_models
from keras_ssl.zoo._verifying import verify

__all__ = ["add", "convert", "info", "list_models", "load", "score", "verify"]
