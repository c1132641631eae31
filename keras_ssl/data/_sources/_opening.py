"""Tells what kind of source an origin names."""

import dataclasses
import functools
import os
import re
from pathlib import Path

from keras_ssl._base import file_kinds
from keras_ssl.data._config import TFDS_PREFIX, DataConfig
from keras_ssl.data._containers import _patterns
from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder
from keras_ssl.data._containers._opening import open_container
from keras_ssl.data._images._decoding import is_image
from keras_ssl.data._layout import _named_splits, _settings
from keras_ssl.data._listing import Entry, Listing
from keras_ssl.data._sources import _npz
from keras_ssl.data._sources._files import Files
from keras_ssl.data._sources._source import Source
from keras_ssl.data._sources._tfds import Tfds
from keras_ssl.data._tables._paths import Finder
from keras_ssl.data._tables._table import read_table

_EXPECTED = (
    "Expected a folder of images, a zip or tar archive, parquet files, a table, an .npz, an image "
    "or tfds:NAME."
)
# As `file_kinds` calls them. Not every workbook shows from its start that it is more than a zip.
_TABLE_KINDS = re.compile("text|empty|workbook|spreadsheet|Office|parquet|a zip")


def open_source(origin: DataConfig) -> Source:
    """Its `data`, with the data's own labels."""
    if origin.data is None:
        return _npz.bundled_sample(origin)
    if origin.data.startswith(TFDS_PREFIX):
        return Tfds(origin.data.removeprefix(TFDS_PREFIX), origin)
    path = Path(origin.data).expanduser()
    if _npz.holds_arrays(path):
        return _npz.open_arrays(path, origin)
    # The first release read no archives, so those in a folder were only unreadable files.
    is_plain = origin.data_rules == 1 and path.is_dir()
    if container := Folder(path) if is_plain else open_container(path):
        listing = _without_labels_file(container.listing(origin), container, origin)
        return Files(container, listing, origin.data_rules)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file or folder {path}. {_EXPECTED}")
    folder = Folder(path.parent)
    if is_image(path):
        return Files(folder, _of_one_image(path, origin), is_part=True)
    _check_is_table(path, origin)
    # With labels from elsewhere, the columns that are named are those of that table.
    own = dataclasses.replace(origin, label_column=None) if origin.labels else origin
    listing = read_table(path, finder_in(folder, path), own, needs_labels=False)
    return Files(
        folder, _unlabelled(listing) if origin.class_depth == 0 else listing, origin.data_rules
    )


def _unlabelled(table: Listing) -> Listing:
    entries = [entry._replace(label=None) for entry in table.entries]
    assumptions = [*(x for x in table.assumptions if x.topic != "Classes"), _settings.NO_CLASSES]
    return dataclasses.replace(table, entries=entries, assumptions=assumptions, classes=())


def _of_one_image(path: Path, origin: DataConfig) -> Listing:
    _settings.refuse_folder_settings(origin, f"the image {path}")
    about_splits = _named_splits.choose([], bool, origin).assumption
    about_classes = _settings.of_classes("a single image", (), "--labels FILE")
    return Listing([Entry(path.name)], [about_splits, about_classes])


def _check_is_table(path: Path, origin: DataConfig) -> None:
    kind = "a Keras model" if path.suffix == ".keras" else file_kinds.describe_file(path)
    if kind != file_kinds.UNKNOWN and not _TABLE_KINDS.search(kind):
        remedy = " Unpack it first." * bool(re.search("archive|compressed", kind))
        raise ValueError(f"{path} is {kind}, which is not read as data. {_EXPECTED}{remedy}")
    _settings.refuse_folder_settings(origin, f"the table {path}")


def finder_in(container: Container, table: Path, listing: Listing | None = None) -> Finder:
    """For the cells of a table. The container is listed only if a cell is no path."""

    @functools.cache
    def names() -> list[str]:
        everything = DataConfig(test_split="none", class_depth=0, leave_out=["none"])
        return [entry.name for entry in (listing or container.listing(everything)).entries]

    return Finder(container.root, table.parent, names, container.is_folder)


def root_of(source: str | None) -> Path | None:
    """The folder that holds a source's files, if it has files."""
    path = Path(source or "").expanduser()
    if source is not None and (pattern := _patterns.divided(path)):
        return Path(os.path.realpath(pattern[0]))
    if source is None or not path.exists() or _npz.holds_arrays(path):
        return None
    return Path(os.path.realpath(path if path.is_dir() else path.parent))


def _without_labels_file(listing: Listing, container: Container, origin: DataConfig) -> Listing:
    if origin.labels is None:
        return listing
    file = Path(os.path.realpath(Path(origin.labels).expanduser()))
    if not file.is_relative_to(container.root):
        return listing
    name = file.relative_to(container.root).as_posix()
    return dataclasses.replace(listing, entries=[x for x in listing.entries if x.name != name])
