"""Reads images."""

from keras_ssl.data._load import ImageSet, load, read_image

__all__ = ["ImageSet", "load", "read_image"]
