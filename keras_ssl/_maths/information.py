"""Matrix entropy and mutual information (Ouyang et al., 2025)."""

from keras import ops

from keras_ssl._maths import Tensor, rows


def directions(x: Tensor) -> Tensor:
    """Unit rows. All-zero rows share a direction of their own, so the Gram diagonal stays 1."""
    unit = rows.normalize(x)
    empty = ops.sum(ops.square(ops.stop_gradient(unit)), axis=1, keepdims=True) < 0.5
    return ops.concatenate([unit, ops.cast(empty, x.dtype)], axis=1)


def gram(x: Tensor) -> Tensor:
    unit = directions(x)
    return rows.inner(unit, unit)


def collision_entropy(squares: Tensor, n: Tensor) -> Tensor:
    """The entropy of order 2, from the sum of the squared entries of an n x n Gram matrix."""
    return -ops.log(squares / (n * n))


def entropy(gram: Tensor, alpha: float) -> Tensor:
    """The entropy of order `alpha` of the eigenvalues of `gram`, scaled to sum to 1."""
    trace = ops.stop_gradient(ops.trace(gram))
    if alpha == 2:
        return collision_entropy(ops.sum(ops.square(gram)), trace)
    # Rayleigh quotients of constant eigenvectors have the eigenvalues' own gradient, which stays
    # finite when eigenvalues repeat.
    _, vectors = ops.eigh(ops.stop_gradient(gram))
    vectors = ops.stop_gradient(vectors)
    spectrum = ops.sum(vectors * ops.matmul(gram, vectors), axis=0) / trace
    kept = spectrum > 1e-12
    spectrum = ops.where(kept, spectrum, ops.ones_like(spectrum))
    if alpha == 1:
        return -ops.sum(spectrum * ops.log(spectrum))
    return ops.log(ops.sum(ops.cast(kept, gram.dtype) * spectrum**alpha)) / (1 - alpha)


def mutual_information(a: Tensor, b: Tensor, alpha: float) -> Tensor:
    first, second = gram(a), gram(b)
    return entropy(first, alpha) + entropy(second, alpha) - entropy(first * second, alpha)
