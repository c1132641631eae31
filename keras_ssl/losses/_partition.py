"""The denominator of a contrastive softmax, in little memory."""

from keras import ops

from keras_ssl._backend import backend
from keras_ssl._maths import Tensor, rows

_BLOCK = 256
# Up to here the whole matrix of logits takes 16 MiB.
_MOST_ROWS_AT_ONCE = 2048
_OUT_OF_THE_RUNNING = 1e9


def logits(unit: Tensor, temperature: float) -> Tensor:
    """Scaled cosines between rows, with each row's own entry out of the running."""
    own = ops.cast(rows.identity(unit), unit.dtype)
    return rows.inner(unit / temperature, unit) - _OUT_OF_THE_RUNNING * own


def mean_log_partition(unit: Tensor, temperature: float) -> Tensor:
    """The mean over rows of the log-sum-exp of their `logits`."""
    count = unit.shape[0]
    if count is None or count <= _MOST_ROWS_AT_ONCE:
        return ops.mean(ops.logsumexp(logits(unit, temperature), axis=1))
    # Automatic differentiation would keep several whole matrices. So the gradient, which is
    # (P + Pᵀ) · unit for the softmax P, is summed a block of rows at a time too.
    fixed, index = ops.stop_gradient(unit), ops.arange(count, dtype="int32")

    def add_block(block: Tensor, sums: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        places = block * _BLOCK + index[:_BLOCK]
        # The last block may reach past the end.
        exists = ops.cast(places < count, unit.dtype)
        own = ops.cast(ops.equal(places[:, None], index[None, :]), unit.dtype)
        part = ops.take(fixed, ops.minimum(places, count - 1), axis=0)
        scores = rows.inner(part / temperature, fixed) - _OUT_OF_THE_RUNNING * own
        totals = ops.logsumexp(scores, axis=1)
        shares = ops.exp(scores - totals[:, None]) * exists[:, None]
        as_queries = ops.scatter(
            ops.minimum(places, count - 1)[:, None], ops.matmul(shares, fixed), tuple(unit.shape)
        )
        as_keys = ops.matmul(ops.transpose(shares), part)
        return sums[0] + ops.sum(totals * exists), sums[1] + as_queries + as_keys

    start = ops.zeros((), unit.dtype), ops.zeros_like(fixed)
    total, gradient = backend.repeat(-(-count // _BLOCK), add_block, start)
    # The second part is zero, and has that gradient.
    return (total + ops.sum((unit - fixed) * gradient) / temperature) / count
