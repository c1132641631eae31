"""Measurements of features: arrays in, numbers out."""

from keras_ssl.diagnostics._geometry import effective_rank, lid
from keras_ssl.diagnostics._information import matrix_entropy, matrix_mutual_information
from keras_ssl.diagnostics._sparse import class_consistency, dimension_correlation, sparsity

__all__ = [
    "class_consistency",
    "dimension_correlation",
    "effective_rank",
    "lid",
    "matrix_entropy",
    "matrix_mutual_information",
    "sparsity",
]
