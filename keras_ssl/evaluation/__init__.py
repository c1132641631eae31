"""Scores frozen features with labels."""

from keras_ssl.evaluation._probes import knn, linear_probe
from keras_ssl.evaluation._taps import score_taps

__all__ = ["knn", "linear_probe", "score_taps"]
