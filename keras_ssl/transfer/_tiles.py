"""Cuts images into tiles of a network's size, runs it on those, and joins their maps again."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_ssl._base import cache_folder
from keras_ssl.data.internal import Cache, Dataset, Images, LazyArray, digest
from keras_ssl.evaluation.internal import identity_of, run_encoder

Size = tuple[int, int]
# The side of a square as large as a tile, which costs a transformer under a second on a CPU.
_SIDE = 448
# A bank of patches is compared with all of a batch's at once.
_PATCHES_PER_BATCH = 4096


def tile_size(sizes: np.ndarray, own: Size, stride: int) -> Size:
    """For images of these sizes, and a network that was trained on `own`.

    Small images are enlarged, up to twice `own`, since the grid of features is coarse.
    """
    side, usual = math.sqrt(math.prod(own)), np.median(sizes, axis=0)
    cell = usual / np.maximum(np.round(usual / max(_SIDE, side)), 1)
    wanted = np.clip(math.sqrt(cell.prod()), min(2 * side, _SIDE), max(_SIDE, side))
    height, width = np.maximum(np.round(cell * wanted / math.sqrt(cell.prod()) / stride), 2)
    return int(height) * stride, int(width) * stride


def grid_for(size: Size, tile: Size, most: int) -> Size:
    """The tiles down and across that change an image's scale least."""
    down, across = (max(1, round(a / b)) for a, b in zip(size, tile, strict=True))
    shrink = min(1.0, math.sqrt(most / (down * across)))
    down = min(max(1, int(down * shrink)), most)
    return down, min(across, most // down)


def sizes_of(dataset: Dataset) -> list[Size]:
    return dataset.facts[["height", "width"]].tolist()


def maps(
    network: keras.Model,
    dataset: Dataset,
    tap: str,
    most: int,
    report: Callable[[int, int], None],
    dtype: str,
) -> Images:
    """For each image, an array of (down, across, height, width, channels). They wait on disk."""
    (height, width), shape = network.input_shape[1:3], tuple(network.output[tap].shape[1:])
    if None in shape:
        # A traced file may not say.
        shape = network(np.zeros((2, *network.input_shape[1:]), "float32"))[tap].shape[1:]
    grids = [grid_for(size, (height, width), most) for size in sizes_of(dataset)]
    keys = [
        [digest(key, grid, place) for place in range(math.prod(grid))]
        for key, grid in zip(dataset.keys.tolist(), grids, strict=True)
    ]
    starts, every = np.cumsum([0, *map(len, keys)]), [x for own in keys for x in own]
    if isinstance(network, keras.Function):
        network = keras.Model(network.input, network.output[tap], name=network.name)
    cache = Cache(cache_folder.FEATURES, identity_of(network) or uuid.uuid4(), shape, dtype)
    missing = np.flatnonzero(~np.logical_and.reduceat(cache.find(every)[1], starts[:-1]))
    step, done = max(2, _PATCHES_PER_BATCH // math.prod(shape[:2])), 0
    for grid in sorted({grids[row] for row in missing}):
        rows = [row for row in missing if grids[row] == grid]
        images = _read(dataset.take(rows), grid)
        per_read = max(1, step // math.prod(grid))
        for start in range(0, len(rows), per_read):
            x = _cut(images[start : start + per_read], grid)
            found = [run_encoder(network, x[i : i + step]) for i in range(0, len(x), step)]
            own = [key for row in rows[start : start + per_read] for key in keys[row]]
            with cache.appending(len(own)) as add:
                for key, row in zip(own, (y for x in found for y in x["backbone"]), strict=True):
                    add(key, row)
            report(done := done + len(own) // math.prod(grid), len(missing))
    stored = cache.find(every)[0]

    def read(rows: np.ndarray) -> np.ndarray:
        return objects(
            np.float32(stored[starts[i] : starts[i + 1]]).reshape(*grids[i], *shape) for i in rows
        )

    return LazyArray(read, np.arange(len(dataset)), (), object)


def one_of_each(dataset: Dataset, most: int) -> Images:
    """A tile of each image, from a different place in each."""
    sizes, shape = sizes_of(dataset), dataset.preprocessing.shape

    def tile(row: int) -> np.ndarray:
        if (grid := grid_for(sizes[row], shape[:2], most)) == (1, 1):
            return dataset.images[row]
        return _cut(_read(dataset.take([row]), grid)[:], grid)[row % math.prod(grid)]

    rows = np.arange(len(dataset))
    return LazyArray(lambda x: np.stack([*map(tile, x)]), rows, shape, dataset.images.dtype)


def _read(dataset: Dataset, grid: Size) -> Images:
    """`dataset` has been read at the size of one tile."""
    height, width, _ = (how := dataset.preprocessing).shape
    return dataset.read_again(how.replace(size=(grid[0] * height, grid[1] * width))).images


def _cut(images: np.ndarray, grid: Size) -> np.ndarray:
    count, height, width, channels = images.shape
    x = images.reshape(count, grid[0], height // grid[0], grid[1], width // grid[1], channels)
    return x.swapaxes(2, 3).reshape(-1, x.shape[2], *x.shape[4:])


def objects(values: Iterable[Any]) -> np.ndarray:
    """An array with one entry for each, whatever their shapes."""
    return np.fromiter(values, object)


def each(x: Images) -> Iterator[Any]:
    """One at a time, so that they are never all in memory."""
    return (x[row : row + 1][0] for row in range(len(x)))


def stitched(tiles: np.ndarray) -> np.ndarray:
    down, across, height, width, channels = tiles.shape
    return tiles.swapaxes(1, 2).reshape(down * height, across * width, channels)


def enlarged(tiles: np.ndarray, size: Sequence[int]) -> Iterator[np.ndarray]:
    """Each channel at this size."""
    for plane in np.moveaxis(stitched(tiles).astype("float32"), 2, 0):
        picture = Image.fromarray(np.ascontiguousarray(plane))
        yield np.asarray(picture.resize((size[1], size[0]), Image.Resampling.BILINEAR))
