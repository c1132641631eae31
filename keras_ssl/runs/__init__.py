"""Whole jobs, from files to files. The command line calls these."""

from keras_ssl._base.stages import Progress
from keras_ssl.runs._jobs._comparing import compare
from keras_ssl.runs._jobs._curating._exploring import explore
from keras_ssl.runs._jobs._curating._searching import search
from keras_ssl.runs._jobs._fine_tuning import fine_tune
from keras_ssl.runs._jobs._inspection import inspect
from keras_ssl.runs._jobs._scoring import evaluate
from keras_ssl.runs._jobs._shipping._embedding import embed
from keras_ssl.runs._jobs._shipping._exporting import export
from keras_ssl.runs._jobs._shipping._predicting import predict
from keras_ssl.runs._jobs._sweep import sweep
from keras_ssl.runs._training._train import resume, train

__all__ = [
    "Progress",
    "compare",
    "embed",
    "evaluate",
    "explore",
    "export",
    "fine_tune",
    "inspect",
    "predict",
    "resume",
    "search",
    "sweep",
    "train",
]
