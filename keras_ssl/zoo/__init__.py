"""Opens trained encoders."""

from keras_ssl.zoo._loading import load
from keras_ssl.zoo._manifest import info, list_models
from keras_ssl.zoo._publishing import add

__all__ = ["add", "info", "list_models", "load"]
