"""Reads images."""

from keras_ssl.data._images._single import read_image
from keras_ssl.data._load import ImageSet, load

__all__ = ["ImageSet", "load", "read_image"]
