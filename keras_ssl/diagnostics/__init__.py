"""Measurements of features: arrays in, numbers out."""

from keras_ssl.diagnostics._disentanglement import mig, sepin
from keras_ssl.diagnostics._geometry import (
    effective_rank,
    fisher_rao_distance,
    frechet_variance,
    geometric_mean,
    lid,
)
from keras_ssl.diagnostics._information import (
    bottleneck_estimates,
    matrix_entropy,
    matrix_mutual_information,
)
from keras_ssl.diagnostics._sparse import (
    class_consistency,
    dead_dimensions,
    dimension_correlation,
    expected_activation,
    sparsity,
)

__all__ = [
    "bottleneck_estimates",
    "class_consistency",
    "dead_dimensions",
    "dimension_correlation",
    "effective_rank",
    "expected_activation",
    "fisher_rao_distance",
    "frechet_variance",
    "geometric_mean",
    "lid",
    "matrix_entropy",
    "matrix_mutual_information",
    "mig",
    "sepin",
    "sparsity",
]
