"""Losses that pull views of an image together and push other images away."""

from typing import Any

import keras
from keras import ops

from keras_ssl._backend import replicas
from keras_ssl._base import checks
from keras_ssl._maths import Tensor, rows
from keras_ssl.losses import _partition
from keras_ssl.losses._base import BatchLoss


class _TemperatureLoss(BatchLoss):
    def __init__(self, temperature: float, name: str) -> None:
        super().__init__(name)
        self.temperature = checks.positive("temperature", temperature)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "temperature": self.temperature}


@keras.saving.register_keras_serializable("keras_ssl.losses")
class NTXent(_TemperatureLoss):
    """SimCLR's loss (Chen et al., 2020): each row must pick its other view out of the batch.

    Call it as `loss(z1, z2)`, where row i of both is the same image.

    Args:
        temperature: Divides the cosines. Lower values weigh the hardest negatives more.
        name: The name under which it is logged.

    Example:

    >>> round(float(kssl.losses.NTXent(temperature=0.2)(np.eye(2), np.eye(2))), 4)
    0.0134
    """

    def __init__(self, temperature: float = 0.2, *, name: str = "nt_xent") -> None:
        super().__init__(temperature, name)

    def terms(self, z1: Tensor, z2: Tensor) -> dict[str, Tensor]:
        z1, z2 = map(rows.normalize, self._pair(z1, z2))
        positive = ops.mean(ops.sum(z1 * z2, axis=1)) / self.temperature
        spread = _partition.mean_log_partition(ops.concatenate([z1, z2]), self.temperature)
        return {self.name: spread - positive}


@keras.saving.register_keras_serializable("keras_ssl.losses")
class SupCon(_TemperatureLoss):
    """The supervised contrastive loss (Khosla et al., 2020), with the mean outside the logarithm.

    Call it as `loss(z1, z2, labels)`. A negative label means unlabelled: such a row's only
    positive is its own other view.

    Args:
        temperature: Divides the cosines.
        name: The name under which it is logged.

    Example:

    >>> round(float(kssl.losses.SupCon(0.2)(np.eye(2), np.eye(2), np.array([0, 1]))), 4)
    0.0134
    """

    def __init__(self, temperature: float = 0.2, *, name: str = "supcon") -> None:
        super().__init__(temperature, name)

    def terms(self, z1: Tensor, z2: Tensor, labels: Tensor) -> dict[str, Tensor]:
        labels = ops.convert_to_tensor(labels)
        given, expected = tuple(labels.shape), rows.widen(z1).shape[0]
        z1, z2 = self._pair(z1, z2)
        if (
            not given
            or given[1:] not in ((), (1,))
            or (expected and given[0] not in (None, expected))
        ):
            raise ValueError(
                f"SupCon expects one integer label for each of the {expected} images. "
                f"Received shape {given}. For one-hot labels, take the argmax."
            )
        labels = ops.reshape(labels, (-1,))
        if replicas.count() > 1:
            # As floats, because GPUs keep int32 on the host, where collectives cannot reach it.
            labels = replicas.gather(ops.cast(labels, "float64"))
        labels = ops.cast(labels, "int32")
        # Each unlabelled image becomes a class of its own.
        labels = ops.where(labels < 0, -1 - ops.arange(ops.shape(z1)[0], dtype="int32"), labels)
        labels = ops.concatenate([labels, labels])
        unit = rows.normalize(ops.concatenate([z1, z2]))
        logits = _partition.logits(unit, self.temperature)
        same = ops.equal(labels[:, None], labels[None, :]) & ~rows.identity(unit)
        positives = ops.cast(same, unit.dtype)
        positive = ops.sum(positives * logits, axis=1) / ops.sum(positives, axis=1)
        return {self.name: ops.mean(ops.logsumexp(logits, axis=1) - positive)}


@keras.saving.register_keras_serializable("keras_ssl.losses")
class InfoNCE(_TemperatureLoss):
    """MoCo's loss: each query must pick its key. Keys and negatives take no gradient.

    `loss(query, key, negatives)` contrasts the key with the rows of `negatives`, as in MoCo v2
    (He et al., 2020). `loss(query, key)` contrasts it with the batch's other keys and multiplies
    the result by twice the temperature, as in MoCo v3 (Chen et al., 2021).

    Args:
        temperature: Divides the cosines.
        name: The name under which it is logged.

    Example:

    >>> query = key = np.array([[1.0, 0.0]])
    >>> round(float(kssl.losses.InfoNCE(0.2)(query, key, np.array([[0.0, 1.0]]))), 4)
    0.0067
    """

    def __init__(self, temperature: float = 0.2, *, name: str = "info_nce") -> None:
        super().__init__(temperature, name)

    def terms(
        self, query: Tensor, key: Tensor, negatives: Tensor | None = None
    ) -> dict[str, Tensor]:
        query, key = self._pair(query, key)
        query = rows.normalize(query) / self.temperature
        key = rows.normalize(ops.stop_gradient(key))
        positive = ops.sum(query * key, axis=1)
        if negatives is None:
            logits, scale = rows.inner(query, key), 2 * self.temperature
        else:
            negatives = ops.stop_gradient(ops.cast(rows.widen(negatives), query.dtype))
            others = rows.inner(query, rows.normalize(negatives))
            logits, scale = ops.concatenate([positive[:, None], others], axis=1), 1.0
        return {self.name: scale * ops.mean(ops.logsumexp(logits, axis=1) - positive)}


@keras.saving.register_keras_serializable("keras_ssl.losses")
class Spectral(BatchLoss):
    """The spectral contrastive loss (HaoChen et al., 2021). Compile `SimCLR` with it.

    Args:
        mu: Rows are first pulled into the ball of radius √`mu`, and the loss is divided by `mu`.
        plain: Skip both steps, as the theory papers do.
        name: The name under which it is logged.

    Example:

    >>> float(kssl.losses.Spectral(mu=1.0)(2 * np.eye(2), 2 * np.eye(2)))
    -2.0
    """

    def __init__(self, mu: float = 10.0, *, plain: bool = False, name: str = "spectral") -> None:
        super().__init__(name)
        self.mu = checks.positive("mu", mu)
        self.plain = checks.flag("plain", plain)

    def terms(self, z1: Tensor, z2: Tensor) -> dict[str, Tensor]:
        z1, z2 = self._pair(z1, z2)
        if not self.plain:
            z1, z2 = self._into_ball(z1), self._into_ball(z2)
        n = rows.count(z1)
        attraction = 2 * ops.sum(z1 * z2) / n
        repulsion = rows.off_diagonal_squares(rows.inner(z1, z2)) / ops.maximum(n * (n - 1), 1)
        return {self.name: (repulsion - attraction) / (1.0 if self.plain else self.mu)}

    def _into_ball(self, z: Tensor) -> Tensor:
        squared = ops.sum(ops.square(z), axis=1, keepdims=True)
        return z / ops.sqrt(ops.maximum(squared / self.mu, 1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mu": self.mu, "plain": self.plain}


@keras.saving.register_keras_serializable("keras_ssl.losses")
class NNCLR(_TemperatureLoss):
    """The neighbour of each `z` in a queue must pick its row of `p` (Dwibedi et al., 2021).

    Call it as `loss(p, z, queue)`. The queue has unit rows. Only `p` takes a gradient.

    Args:
        temperature: Divides the cosines.
        name: The name under which it is logged.

    Example:

    >>> round(float(kssl.losses.NNCLR(0.2)(np.eye(2), np.eye(2) + 0.3, np.eye(2))), 4)
    0.0067
    """

    def __init__(self, temperature: float = 0.2, *, name: str = "nnclr") -> None:
        super().__init__(temperature, name)

    def terms(self, p: Tensor, z: Tensor, queue: Tensor) -> dict[str, Tensor]:
        p, z = self._pair(p, z)
        queue = ops.cast(rows.widen(queue), p.dtype)
        nearest = ops.argmax(rows.inner(ops.stop_gradient(z), queue), axis=1)
        neighbours = ops.stop_gradient(ops.take(queue, nearest, axis=0))
        p = rows.normalize(p) / self.temperature
        spread = ops.logsumexp(rows.inner(neighbours, p), axis=1)
        return {self.name: ops.mean(spread - ops.sum(neighbours * p, axis=1))}
