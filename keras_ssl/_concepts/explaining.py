"""Splits a linear classifier's logit among the concepts of an image."""

import dataclasses
from collections.abc import Iterator

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Images
from keras_ssl.models.internal import ConceptHead

# Of a concept's largest activation in an image, what a patch needs to be shown as one of its own.
SHOWN_STRENGTH = 0.5


@dataclasses.dataclass
class Explanation:
    """`logit` is `base`, plus the concepts' `pushes`, plus `unexplained`.

    Attributes:
        output: What the classifier gives the image. `label` is its likeliest class.
        base: The logit of an image whose patches are all average.
        codes: (height, width, concepts).
        residuals: (height, width), whose mean is `unexplained`.
    """

    output: np.ndarray
    label: int
    logit: float
    base: float
    pushes: np.ndarray
    unexplained: float
    codes: np.ndarray
    residuals: np.ndarray


class Explainer:
    """`task` is a classifier's layers, from the pooled patches to the probabilities."""

    def __init__(self, head: ConceptHead, task: keras.Model) -> None:
        self._head, self._task = head, task
        self._centre, self._dictionary = (
            x.numpy().astype("float64") for x in (head.centre, head.dictionary)
        )
        # The logits are affine in the features, so a step along each gives the kernel. A long one
        # keeps the rounding small.
        step, logits = 100, graphs.up_to(task, keras.layers.Softmax)
        points = self._centre + step * np.eye(len(self._centre) + 1, len(self._centre), -1)
        found = arrays.as_array(logits(self._cleaned(points))).astype("float64")
        self._bases, self._kernel = found[0], (found[1:] - found[0]) / step

    def logits(self, pooled: np.ndarray) -> np.ndarray:
        return self._bases + (pooled - self._centre) @ self._kernel

    def __call__(self, grids: Images) -> Iterator[Explanation]:
        for grid in (grids[row].astype("float64") for row in range(len(grids))):
            mean, codes = grid.mean(axis=(0, 1)), self._head.codes(grid)
            output = arrays.as_array(self._task(self._cleaned(mean[None])))[0]
            weights = self._kernel[:, label := int(output.argmax())]
            pushes = codes.mean(axis=(0, 1), dtype="float64") * (self._dictionary @ weights)
            residuals = (grid - self._centre - codes @ self._dictionary) @ weights
            parts = self.logits(mean)[label], self._bases[label], pushes, residuals.mean()
            yield Explanation(output, label, *parts, codes, residuals)

    def _cleaned(self, x: np.ndarray) -> np.ndarray:
        return self._head.cleaned(keras.ops.convert_to_tensor(x, "float32"))
