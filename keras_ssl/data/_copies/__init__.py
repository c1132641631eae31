"""Finds copies of images by their content, with no model."""

from keras_ssl.data._copies._matching import matches
from keras_ssl.data._copies._signatures import SIGNATURE_BYTES, signatures

__all__ = ["SIGNATURE_BYTES", "matches", "signatures"]
