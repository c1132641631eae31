"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.losses._base import BatchLoss
from keras_ssl.losses._tokens import token_divergence
