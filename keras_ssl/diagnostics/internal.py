"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.diagnostics._geometry import singular_values
