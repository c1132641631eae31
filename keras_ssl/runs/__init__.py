"""Whole runs, from a recipe to a scored encoder. The command line calls these."""

from keras_ssl.runs._loop import Progress
from keras_ssl.runs._scoring import evaluate
from keras_ssl.runs._train import resume, train

__all__ = ["Progress", "evaluate", "resume", "train"]
