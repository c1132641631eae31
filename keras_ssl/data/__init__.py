"""Reads images."""

from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._image import read_image
from keras_ssl.data._sources import load

__all__ = ["ImageSet", "load", "read_image"]
