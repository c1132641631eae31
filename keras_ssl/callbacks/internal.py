"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.callbacks._board import Board, require_tensorboard
from keras_ssl.callbacks._judgement import Judge, figures
from keras_ssl.callbacks._probe import Sample, create, labelled_sample

__all__ = [
    "Board",
    "Judge",
    "Sample",
    "create",
    "figures",
    "labelled_sample",
    "require_tensorboard",
]
