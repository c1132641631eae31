"""What the caller of a job says about its images, joined to what the model has on record."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import checks, run_folder, stages
from keras_ssl._recipes import first_release, resolving
from keras_ssl._recipes.top_level import Options
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import RULES, DataConfig, Dataset, Preprocessing, absolute_source, tell
from keras_ssl.zoo.internal import is_remote, load_as_trained

PathLike = str | os.PathLike[str]

_OF_LABELS = ("label_column", "path_column", "labels_encoding")
_OF_LAYOUT = ("test_split", "class_depth", "leave_out")
_OF_PIXELS = ("framing", "white", "pixel_range")
# The keys of a recipe that every job takes as keyword arguments.
READING = ("group_column", *_OF_LABELS, *_OF_LAYOUT, *_OF_PIXELS)


class Request:
    def __init__(
        self,
        data: PathLike | None,
        labels: PathLike | None,
        image_size: int | Sequence[int] | None,
        reading: Mapping[str, Any],
        progress: stages.Report | None,
    ) -> None:
        for key in reading:
            checks.choice("argument", key, READING)
        given = {key: value for key, value in reading.items() if value is not None}
        options = Options.of(given)
        self.said = {key: value for key in given if (value := getattr(options, key)) != "auto"}
        self.data, self.labels = (
            None if x is None else absolute_source(os.fspath(x)) for x in (data, labels)
        )
        self.size = None if image_size is None else checks.size("image_size", image_size)
        self.progress = progress

    def encoder(self, model: PathLike, tap: str | None = None) -> keras.Model:
        return load_as_trained(model, tap, self.size, *map(self.said.get, _OF_PIXELS))

    def origin(self, own: DataConfig | None = None) -> DataConfig:
        """A model's own labels, columns and layout go only with its own data."""
        if own is None or not _is_unchanged(self.data, own.data):
            return DataConfig.of({**self.said, "data": self.data, "labels": self.labels})
        if not _is_unchanged(self.labels, own.labels):
            forgotten = dict.fromkeys(_OF_LABELS if own.labels else _OF_LABELS[:1])
            own = DataConfig.of({**vars(own), **forgotten, "labels": self.labels})
        rules = own.data_rules if self.data is None else RULES
        return DataConfig.of({**vars(own), **self.said, "data_rules": rules})

    def shared_origin(self, models: Sequence[PathLike]) -> DataConfig:
        """As the first run on this data read it, but never with labels that were not asked for."""
        for own in filter(None, map(origin_of_run, models)):
            if _is_unchanged(self.data, own.data):
                if own.labels and not self.labels:
                    own = DataConfig.of({x: getattr(own, x) for x in ("data", *_OF_LAYOUT)})
                return self.origin(own)
        return self.origin()

    def origin_to_learn_from(self, own: DataConfig | None) -> DataConfig | None:
        """Labels with no data are their own data."""
        if own is None and self.data is None:
            return DataConfig.of({**self.said, "data": self.labels}) if self.labels else None
        return self.origin(own)

    def for_own_data(self) -> "Request":
        """Without the data, and without what was said of it."""
        gone = _OF_LAYOUT if self.labels else (*_OF_LAYOUT, *_OF_LABELS)
        said = {key: value for key, value in self.said.items() if key not in gone}
        return Request(None, self.labels, self.size, said, self.progress)

    def dataset(self, origin: DataConfig, remedy: str = "") -> Dataset:
        """`remedy` is for an origin that was on record, and whose files may have moved since."""
        try:
            dataset = Dataset(origin, stages.counting(self.progress, "reading"))
        except FileNotFoundError:
            if not remedy:
                raise
            raise FileNotFoundError(f"There is no file or folder {origin.data}. {remedy}") from None
        if remedy and origin.labels and not Path(origin.labels).exists():
            raise FileNotFoundError(f"There is no file or folder {origin.labels}. {remedy}")
        return dataset

    def images(self, origin: DataConfig, wanted: Preprocessing) -> ImageSet:
        """All of them. Their labels play no part."""
        dataset = self.dataset(origin)
        tell(each for each in dataset.source.assumptions if each.topic == "Left out")
        tell(dataset.of_pixels(wanted))
        return dataset.images(wanted)


def _is_unchanged(given: str | None, own: str | None) -> bool:
    return given is None or (own is not None and os.path.realpath(given) == os.path.realpath(own))


def own_recipe(model: PathLike) -> resolving.Recipe:
    """That of a run folder. Other models have none."""
    config = Path(model).expanduser() / run_folder.CONFIG
    if is_remote(model) or not config.is_file():
        return {}
    return first_release.for_its_run(resolving.read(config))


def origin_of_run(model: PathLike) -> DataConfig | None:
    recipe = own_recipe(model)
    return DataConfig.of(recipe) if recipe else None
