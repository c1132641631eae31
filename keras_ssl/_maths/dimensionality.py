"""Local intrinsic dimensionality, LID (Huang et al., 2024)."""

from collections.abc import Callable

from keras import ops

from keras_ssl._maths import Tensor, rows

_SMALLEST_DISTANCE = 1e-12
_SMALLEST_LID = 1e-6


def _moments(nearer: Tensor, farthest: Tensor) -> Tensor:
    mean = ops.mean(nearer, axis=1)
    return mean / ops.maximum(farthest - mean, 1e-6 * farthest)


def _likelihood(nearer: Tensor, farthest: Tensor) -> Tensor:
    k = ops.cast(ops.shape(nearer)[1] + 1, nearer.dtype)
    total = -ops.sum(ops.log(nearer / farthest[:, None] + 1e-4), axis=1)
    return k / ops.maximum(total, 1e-6)


ESTIMATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"mom": _moments, "mle": _likelihood}


def estimator_among(references: Tensor, k: int | Tensor, name: str) -> Callable[[Tensor], Tensor]:
    """A function from queries to their LIDs. The references contain them, and take no gradient."""
    references = ops.stop_gradient(references)
    centre = ops.mean(references, axis=0)
    centred = references - centre
    half_squares = ops.sum(ops.square(centred), axis=1) / 2

    def estimate(queries: Tensor) -> Tensor:
        closeness = rows.inner(ops.stop_gradient(queries) - centre, centred) - half_squares
        neighbours = ops.take(references, ops.top_k(closeness, k + 1)[1], axis=0)
        # A matrix product is good enough to choose neighbours, but loses small distances.
        squared = ops.sum(ops.square(queries[:, None] - neighbours), axis=2)
        ascending = -ops.top_k(-squared, k + 1)[0]
        # A twin, such as a teacher's copy, differs by rounding alone, which is no direction.
        apart = ascending[:, 1:] > 1e-8 * ascending[:, -1:] + _SMALLEST_DISTANCE**2
        distances = ops.sqrt(ops.where(apart, ascending[:, 1:], _SMALLEST_DISTANCE**2))
        farthest = distances[:, -1]
        lid = ESTIMATORS[name](distances[:, :-1], farthest)
        # Neighbours that all coincide with the query form a point, which has no dimensions.
        spread = ops.cast(farthest > 2 * _SMALLEST_DISTANCE, lid.dtype)
        return ops.maximum(lid * spread, _SMALLEST_LID)

    return estimate
