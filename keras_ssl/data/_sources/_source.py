"""The interface of all sources."""

import abc
from collections.abc import Callable, Sequence

import numpy as np

from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._images._preprocessing import Preprocessing, Size
from keras_ssl.data._listing import Assumption

# Called with the number of images decoded so far, and the number to decode.
Report = Callable[[int, int], None]


class Source(abc.ABC):
    """Opening one finds its splits and its labels. It can then be read in several renderings."""

    assumptions: Sequence[Assumption] = ()

    @abc.abstractmethod
    def sample(self, wanted: Preprocessing) -> np.ndarray:
        """Of some training images, a row each: height, width, channels and `white_of`."""

    @abc.abstractmethod
    def read(self, rendering: Preprocessing, report: Report) -> ImageSet:
        """`rendering` is settled. Each one gives the same rows, but for unreadable files."""

    def read_twice(
        self, rendering: Preprocessing, size: Size, report: Report
    ) -> tuple[ImageSet, ImageSet]:
        """As `read`, and also as whole pictures of this size, for their training split."""
        return self.read(rendering, report), self.read(rendering.of_pictures(size), report)
