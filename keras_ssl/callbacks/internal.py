"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.callbacks._board import Board, require_tensorboard
from keras_ssl.callbacks._probe import Probe, Sample
from keras_ssl.callbacks._probe import create as create_probe
