"""Tells what kind of source a `DataConfig` names."""

import dataclasses
import functools
import os
from pathlib import Path

from keras_ssl._base import file_kinds
from keras_ssl._base.rules import Rule
from keras_ssl.data import _side_tables
from keras_ssl.data._config import TFDS_PREFIX, DataConfig
from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder
from keras_ssl.data._containers._opening import open_container
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images._decoding import is_image
from keras_ssl.data._layout import _named_splits, _settings
from keras_ssl.data._listing import Entry, Listing, Topic
from keras_ssl.data._sources import _npz
from keras_ssl.data._sources._files import Files
from keras_ssl.data._sources._tfds import Tfds
from keras_ssl.data._tables._paths import Finder
from keras_ssl.data._tables._table import NotATable, read_table

_EXPECTED = (
    "Expected a folder of images, a zip or tar archive, parquet files, a table, an .npz, an image "
    "or tfds:NAME."
)


def open_source(config: DataConfig) -> Dataset:
    """Its `data`, with the data's own labels."""
    if config.data is None:
        return _npz.bundled_sample(config)
    if config.data.startswith(TFDS_PREFIX):
        return Tfds(config.data.removeprefix(TFDS_PREFIX), config).dataset
    path = Path(config.data).expanduser()
    if _npz.holds_arrays(path):
        return _npz.open_arrays(path, config)
    is_plain = path.is_dir() and not config.follows(Rule.FORMATS)
    if container := Folder(path) if is_plain else open_container(path):
        return Files(container, listing_of(container, config), config).dataset()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file or folder {path}. {_EXPECTED}")
    folder = Folder(path.parent)
    listing = _of_one_image(path, config) if is_image(path) else _of_table(path, folder, config)
    return Files(folder, listing, config).dataset()


def listing_of(container: Container, config: DataConfig) -> Listing:
    listing = _side_tables.labelled(container.listing(config), container, config)
    labels = Path(os.path.realpath(Path(config.labels or "").expanduser()))
    if config.labels is None or not labels.is_relative_to(container.root):
        return listing
    name = labels.relative_to(container.root).as_posix()
    return dataclasses.replace(listing, entries=[x for x in listing.entries if x.name != name])


def _of_one_image(path: Path, config: DataConfig) -> Listing:
    _settings.refuse_folder_settings(config, f"the image {path}")
    about_splits = _named_splits.choose([], bool, config).assumption
    about_classes = _settings.of_classes("a single image", (), "--labels FILE")
    return Listing([Entry(path.name)], [about_splits, about_classes])


def _of_table(path: Path, folder: Folder, config: DataConfig) -> Listing:
    # With labels from elsewhere, the column that is named is one of that table.
    own = config.replace(label_column=None) if config.labels else config
    try:
        table = read_table(path, finder_in(folder, path), own, needs_labels=False)
    except NotATable as error:
        kind = "a Keras model" if path.suffix == ".keras" else file_kinds.describe_file(path)
        raise ValueError(f"{path} is {kind}, which is not read as data. {_EXPECTED}") from error
    _settings.refuse_folder_settings(config, f"the table {path}")
    if config.class_depth != 0:
        return table
    entries = [entry._replace(label=None) for entry in table.entries]
    found = [*(x for x in table.assumptions if x.topic != Topic.CLASSES), _settings.NO_CLASSES]
    return dataclasses.replace(table, entries=entries, assumptions=found, classes=())


def finder_in(container: Container, table: Path, listing: Listing | None = None) -> Finder:
    """For the cells of a table. The container is listed only if a cell is no path."""

    @functools.cache
    def names() -> list[str]:
        everything = DataConfig(test_split="none", class_depth=0, leave_out=["none"])
        return [entry.name for entry in (listing or container.listing(everything)).entries]

    return Finder(container.root, table.parent, names, container.is_folder)
