"""Tasks, which do a job with an encoder's frozen features."""

from keras_ssl.transfer._classify import Classify
from keras_ssl.transfer._task import Task

__all__ = ["Classify", "Task"]
