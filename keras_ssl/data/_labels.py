"""The images that `labels` names, which may be some of the data's or others."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._config import DataConfig, NoSuchPart
from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder
from keras_ssl.data._containers._opening import open_container
from keras_ssl.data._containers._with_outsiders import WithOutsiders
from keras_ssl.data._listing import Assumption, Entry, Listing
from keras_ssl.data._sources import _npz, _opening
from keras_ssl.data._sources._files import Files
from keras_ssl.data._sources._source import Source
from keras_ssl.data._tables._table import read_table


def leniently(
    opener: Callable[[DataConfig], Source], origin: DataConfig
) -> tuple[Source, dict[str, NoSuchPart]]:
    """Opens a source without the settings that it has nothing for, and returns their errors."""
    errors: dict[str, NoSuchPart] = {}
    while True:
        try:
            return opener(DataConfig.of({**vars(origin), **dict.fromkeys(errors)})), errors
        except NoSuchPart as error:
            if origin.labels is None or error.key in errors:
                raise
            errors[error.key] = error


def is_of_folders(origin: DataConfig) -> bool:
    """Whether folders name the classes of its labels."""
    path = Path(origin.labels or "").expanduser()
    return origin.labels is not None and open_container(path) is not None


def open_labels(origin: DataConfig, data: Source) -> Source:
    assert origin.labels is not None
    path = Path(origin.labels).expanduser()
    own = dataclasses.replace(origin, labels=None)
    if _npz.holds_arrays(path):
        return _npz.open_arrays(path, own)
    files, container = data if isinstance(data, Files) else None, open_container(path)
    if container is not None and not container.is_folder:
        return Files(container, container.listing(own))
    home = files.container if files else container or Folder(path.parent)
    if container is None:
        finder = _opening.finder_in(home, path, files.listing if files else None)
        listing = read_table(path, finder, origin, needs_labels=True)
    else:
        listing = _seen_from(home, container, container.listing(own))
    listing = dataclasses.replace(listing, entries=[x for x in listing.entries if x.label])
    if not listing.entries:
        raise ValueError(f"{path} labels no image. Expected a label column, or a folder per class.")
    listing = _with_splits(listing, files.listing if files else Listing([]))
    return Files(WithOutsiders(home), listing, origin.data_rules, is_part=True)


def names_files_of(labels: Source, data: Source) -> bool:
    """Whether the same name means the same file in both."""
    if not (isinstance(labels, Files) and isinstance(data, Files)):
        return False
    return labels.container.root == data.container.root


def cells_under(column: str, origin: DataConfig, data: Source) -> Mapping[str, str]:
    """Of each file that has one, from the table of labels or else from the data's own."""
    asked = dataclasses.replace(origin, group_column=column)
    path, listings = Path(origin.labels or "").expanduser(), []
    # The first reading has given them.
    with warnings.catch_warnings(action="ignore"):
        if isinstance(data, Files) and path.is_file() and open_container(path) is None:
            finder = _opening.finder_in(data.container, path, data.listing)
            listings.append(read_table(path, finder, asked, needs_labels=False))
        if isinstance(data, Files) and data.listing.headings:
            again = _opening.open_source(asked)
            listings += [again.listing] if isinstance(again, Files) else []
    if (found := next((x.groups for x in listings if x.groups is not None), None)) is None:
        headings = [heading for listing in listings for heading in listing.headings]
        raise ValueError(
            f"There is no column {column!r} for --positives-column. Expected "
            + (
                f"one of the headings {headings}."
                if headings
                else "a table, as the data or --labels."
            )
        )
    return found


def _seen_from(home: Container, folder: Container, listing: Listing) -> Listing:
    inside = home.is_folder and folder.root.is_relative_to(home.root)
    prefix = folder.root.relative_to(home.root) if inside else folder.root
    entries = [x._replace(name=(prefix / x.name).as_posix()) for x in listing.entries]
    return dataclasses.replace(listing, entries=entries)


def _with_splits(labelled: Listing, data: Listing) -> Listing:
    """Labels that name no split of their own follow that of the data."""
    entries = labelled.entries
    if not any(entry.is_test for entry in entries):
        tests = {entry.name for entry in data.entries if entry.is_test}
        entries = [entry._replace(is_test=entry.name in tests) for entry in entries]
    if not all(entry.is_test for entry in entries):
        return dataclasses.replace(labelled, entries=entries)
    taught: list[Entry] = [entry for entry in data.entries if entry.label and not entry.is_test]
    if {entry.label for entry in taught} & {entry.label for entry in entries}:
        finding = "The labels are all of test images, so probes learn from the data's own classes."
        entries = [*taught, *entries]
    else:
        finding = "The labels are all of test images, so those are divided to teach the probes too."
        entries = [entry._replace(is_test=False) for entry in entries]
    assumptions = [*labelled.assumptions, Assumption("Classes", finding, "--labels FILE")]
    return dataclasses.replace(labelled, entries=entries, assumptions=assumptions, classes=())


def transfer_labels(labelled: ImageSet, images: ImageSet) -> np.ndarray:
    """The training labels of `labelled`, for those training images of `images` that it shares."""
    assert labelled.y_train is not None
    by_name = dict(zip(labelled.train_paths, labelled.y_train.tolist(), strict=False))
    found = [by_name.get(name, -1) for name in images.train_paths]
    return np.array(found or [-1] * len(images.x_train), "int32")
