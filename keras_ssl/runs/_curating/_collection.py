"""All the images of a source, as a model sees them."""

import warnings
from collections.abc import Iterator

import numpy as np

from keras_ssl._base import checks, stages
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Dataset
from keras_ssl.runs import _inputs
from keras_ssl.zoo.internal import TrainedModel

_THUMBNAIL = 96
# Hidden layers after a ReLU are sparse too, but by accident.
_SPARSE_TAPS = ("code", "projection")


def read(
    model: TrainedModel, tap: str, said: DataConfig, progress: stages.Report | None
) -> Dataset:
    checks.choice("tap", tap, model.taps)
    dataset = _inputs.opened(_inputs.with_own(said, model.data), progress)
    if said.labels and not (dataset.labels[~dataset.is_extra] >= 0).any():
        raise ValueError(
            f"{said.labels} cannot label images of this data. Expected a table of its files, or "
            "class folders inside it. For arrays, put labels in `y_train`, with -1 for none."
        )
    if said.labels and (count := dataset.is_extra.sum()):
        warnings.warn(
            f"{count:,} labelled files, such as {dataset.ids[dataset.is_extra][0]}, are not in the "
            "data, so their labels are not used. Give data that holds them.",
            stacklevel=1,
        )
    return _inputs.read(dataset.take(~dataset.is_extra), model)


def sparse_code(model: TrainedModel, dataset: Dataset) -> tuple[str, np.ndarray] | None:
    """The name and the values of a tap that is mostly zeros, if the head has one."""
    for tap in (x for x in _SPARSE_TAPS if x in model.taps):
        z = model.embed(dataset, [tap])[tap]
        if z.min() >= 0 and 0 < np.count_nonzero(z) < z.size / 2:
            return tap, z
    return None


def pictures(dataset: Dataset) -> Iterator[np.ndarray]:
    """For people, so in more detail than a model of small images was given."""
    how, facts = dataset.preprocessing, dataset.facts
    height, width, channels = how.shape
    own = np.median(np.minimum(facts["height"] / height, facts["width"] / width))
    if (scale := min(_THUMBNAIL / max(height, width), own)) > 1.2 and dataset.source.has_files:
        size, channels = (
            (round(height * scale), round(width * scale)),
            3 if channels == 1 else channels,
        )
        dataset = dataset.read_again(how.replace(size=size, channels=channels))
    how = how.replace(pixel_range=how.pixel_range or _inputs.usual_range(dataset.images))
    return (how.spread(dataset.images[row]) for row in range(len(dataset)))
