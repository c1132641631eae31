"""Tasks, which do a job with an encoder's frozen features."""

from keras_ssl.transfer._anomaly import Anomaly
from keras_ssl.transfer._classify import Classify
from keras_ssl.transfer._multilabel import Multilabel
from keras_ssl.transfer._regress import Regress
from keras_ssl.transfer._segment import Segment
from keras_ssl.transfer._task import Task

__all__ = ["Anomaly", "Classify", "Multilabel", "Regress", "Segment", "Task"]
