"""What each layer of a linear network learns (Xue et al., 2024), and the data that it is for."""

from keras_ssl.theory._linear import feature_weights, sample_complexity, synthetic_views

__all__ = ["feature_weights", "sample_complexity", "synthetic_views"]
