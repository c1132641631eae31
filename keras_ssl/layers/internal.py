"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.layers._augmenter import PRESETS
from keras_ssl.layers._geometry import resized
from keras_ssl.layers._head import Head

__all__ = ["PRESETS", "Head", "resized"]
