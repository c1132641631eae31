"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.regularizers._ldreg import USUAL_LDREG_WEIGHT
