"""Whole jobs, from files to files. The command line calls these."""

from keras_ssl._base.stages import Progress
from keras_ssl.runs._comparing import compare
from keras_ssl.runs._concepts import concepts, explain
from keras_ssl.runs._curating._exploring import explore
from keras_ssl.runs._curating._searching import search
from keras_ssl.runs._embedding import embed
from keras_ssl.runs._exporting._export import export
from keras_ssl.runs._fitting import fine_tune, fit
from keras_ssl.runs._inspection import inspect
from keras_ssl.runs._predicting import predict
from keras_ssl.runs._scoring import evaluate
from keras_ssl.runs._sweep import sweep
from keras_ssl.runs._training._train import resume, train

__all__ = [
    "Progress",
    "compare",
    "concepts",
    "embed",
    "evaluate",
    "explain",
    "explore",
    "export",
    "fine_tune",
    "fit",
    "inspect",
    "predict",
    "resume",
    "search",
    "sweep",
    "train",
]
