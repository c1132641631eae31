"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.layers._augmenter import PRESETS, crop_ratio_for, local_settings
from keras_ssl.layers._geometry import resized, with_short_side
from keras_ssl.layers._head import Head
from keras_ssl.layers._projectors import NON_NEGATIVE
