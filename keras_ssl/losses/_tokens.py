"""Compares how the places of two feature maps resemble each other."""

from keras import ops

from keras_ssl._maths import Tensor, rows

_TEMPERATURE = 0.07


def token_divergence(student: Tensor, teacher: Tensor) -> Tensor:
    """For each image, the mean KL divergence between the two maps' similarities of each place.

    Both are (images, height, width, channels), and only their channels may differ.
    """

    def log_shares(grid: Tensor) -> Tensor:
        places, channels = grid.shape[1] * grid.shape[2], grid.shape[3]
        unit = rows.normalize(ops.reshape(grid, (-1, channels)))
        tokens = ops.reshape(unit, (-1, places, channels))
        similarities = ops.matmul(tokens, ops.transpose(tokens, (0, 2, 1)))
        return ops.log_softmax(similarities / _TEMPERATURE)

    taught, learnt = log_shares(ops.stop_gradient(teacher)), log_shares(student)
    return ops.mean(ops.sum(ops.exp(taught) * (taught - learnt), axis=2), axis=1)
