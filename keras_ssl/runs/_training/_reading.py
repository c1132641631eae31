"""Notices when training waits for its images."""

import time
import warnings

from keras_ssl.data.internal import Batch, BatchSource, Mapped

# Reading is the bottleneck when it fills this share of the time that steps take.
_BUSY = 0.7


class Timed(Mapped):
    def __init__(self, source: BatchSource) -> None:
        super().__init__(source, dict)
        self._seconds, self._has_warned = 0.0, False

    def batch(self, seed: int, step: int) -> Batch:
        began = time.perf_counter()
        batch = super().batch(seed, step)
        self._seconds += time.perf_counter() - began
        return batch

    def compare_with(self, seconds: float) -> None:
        """`seconds` is what the steps have taken since the last comparison."""
        reading, self._seconds = self._seconds, 0.0
        if seconds > 1 and reading > _BUSY * seconds and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"Input is the bottleneck: reading images takes {min(reading / seconds, 1):.0%} of "
                "the time. Set KERAS_SSL_CACHE to a folder on a fast disk, or lower `image_size` "
                "or `picture_size`.",
                stacklevel=1,
            )
