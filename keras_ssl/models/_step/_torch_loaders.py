"""Lets a PyTorch `DataLoader` give its images as torchvision makes them."""

import copy
import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import keras

from keras_ssl._base import notes


@dataclasses.dataclass
class _Converting:
    """A class, since the loader's workers may have to unpickle it."""

    collate: Callable[[Any], Any]
    scale: float

    def __call__(self, rows: Any) -> Any:
        return keras.tree.map_structure(self._converted, self.collate(rows))

    def _converted(self, x: Any) -> Any:
        return x.movedim(-3, -1) * self.scale if getattr(x, "ndim", 0) >= 4 else x


def with_channels_last(loader: Any) -> Any:
    """Anything else, and a loader whose channels are last already, comes back as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(loader, torch.utils.data.DataLoader):
        return loader
    parts = keras.tree.flatten(next(iter(loader), None))
    images = next((x for x in parts if torch.is_tensor(x) and x.ndim >= 4), None)
    if images is None or images.shape[-1] <= max(4, images.shape[-3]):
        return loader
    in_unit_range = images.is_floating_point() and images.min() >= 0 and images.max() <= 1
    notes.logger.warning(
        "The loader's images have their channels first, so those are moved to the end"
        + (", and they are in 0-1, so they are multiplied by 255." if in_unit_range else ".")
    )
    converted = copy.copy(loader)
    converted.collate_fn = _Converting(loader.collate_fn, 255 if in_unit_range else 1)
    # Workers that the first batch started would keep the old function.
    converted._iterator = None
    return converted
