"""Scores features and encoders."""

from keras_ssl.evaluation._features import features
from keras_ssl.evaluation._fine_tuning import fine_tune
from keras_ssl.evaluation._probes import knn, linear_probe
from keras_ssl.evaluation._retraining import retrain_last_layer
from keras_ssl.evaluation._retrieval import retrieval, select_features
from keras_ssl.evaluation._taps import diagnose_taps, score_taps

__all__ = [
    "diagnose_taps",
    "features",
    "fine_tune",
    "knn",
    "linear_probe",
    "retrain_last_layer",
    "retrieval",
    "score_taps",
    "select_features",
]
