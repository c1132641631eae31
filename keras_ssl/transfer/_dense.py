"""What the tasks that give a map of each image have in common."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._base import checks, notes
from keras_ssl._maths import arrays
from keras_ssl.backbones.internal import PATCHES, with_grid, with_patches
from keras_ssl.data.internal import Dataset, Images, open_masks
from keras_ssl.transfer import _tiles
from keras_ssl.transfer._task import MaskSource, Report, Size, Task

# The longer side of the overlays in a report.
_SHOWN = 240


@dataclasses.dataclass(frozen=True, kw_only=True)
class DenseTask(Task):
    """Its features and its outputs are an array of tiles for each image, as `_tiles.maps` gives."""

    is_dense = True
    _is_local = False
    max_tiles: int = 36

    def __post_init__(self) -> None:
        checks.integer("max_tiles", self.max_tiles)

    def predict(self, features: Any) -> np.ndarray:
        return np.stack([tiles[0, 0] for tiles in super().predict(features)])

    def _as_features(self, features: Any) -> np.ndarray:
        if len(shape := (x := arrays.as_array(features)).shape) != 4:
            raise ValueError(
                "`features` must be maps of (images, height, width, channels), as the tap "
                f"`feature_map` gives. Received shape {shape}."
            )
        return _tiles.objects(arrays.features(x, "features").reshape(-1, 1, 1, *shape[1:]))

    def network(self, encoder: keras.Model, dataset: Dataset, is_sized: bool) -> keras.Model:
        if not is_sized:
            sizes, own = np.array(_tiles.sizes_of(dataset)), encoder.input_shape[1:3]
            encoder = with_grid(encoder, functools.partial(_tiles.tile_size, sizes, own))
        notes.tell(
            "Images are read in tiles of {}x{}, at most {} of each. [--image-size, "
            "--max-tiles]".format(*encoder.input_shape[1:3], self.max_tiles)
        )
        return with_patches(encoder, self._is_local)

    def inputs(self, dataset: Dataset) -> Images:
        return _tiles.one_of_each(dataset, self.max_tiles)

    def read(
        self, network: keras.Model, dataset: Dataset, taps: Sequence[str], name: str, report: Report
    ) -> Mapping[str, Images]:
        (tap,) = taps
        dtype = "float16" if tap == PATCHES else "float32"
        return {tap: _tiles.maps(network, dataset, tap, self.max_tiles, report, dtype)}


def masks_of(
    dataset: Dataset, source: MaskSource, **options: Any
) -> tuple[Any, list[Callable[[], np.ndarray] | None]]:
    """Their legend, and for each row what reads its mask."""
    assert source.path is not None
    sizes = np.array(_tiles.sizes_of(dataset))
    found = open_masks(source.path, dataset.ids.tolist(), sizes, ignore=source.ignore, **options)
    readers = {row: functools.partial(found.read, row) for row in found.rows.tolist()}
    return found.legend, [readers.get(row) for row in range(len(dataset))]


def shown_size(size: Size) -> Size:
    height, width = (max(1, round(side * _SHOWN / max(size))) for side in size)
    return height, width


def shrunk(mask: np.ndarray) -> np.ndarray:
    """To its size in a report, by the nearest pixel."""
    height, width = mask.shape
    return mask[np.ix_(*map(nearest, shown_size((height, width)), mask.shape))]


def nearest(count: int, among: int) -> np.ndarray:
    """For each of `count` cells along a side, the one of `among` cells that holds its centre."""
    return (2 * np.arange(count) + 1) * among // (2 * count)
