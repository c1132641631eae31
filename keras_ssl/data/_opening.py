"""Opens the data and the labels of a `DataConfig` as one `Dataset`."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base import file_kinds, notes
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import NONE, TFDS_PREFIX, DataConfig, sources
from keras_ssl.data import _side_tables
from keras_ssl.data._containers._container import Container
from keras_ssl.data._containers._folder import Folder
from keras_ssl.data._containers._opening import open_container
from keras_ssl.data._containers._with_outsiders import WithOutsiders
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images._decoding import is_image
from keras_ssl.data._layout import _named_splits, _settings
from keras_ssl.data._listing import Assumption, Entry, Listing, NoSuchPart, Topic, added_up
from keras_ssl.data._sources import _npz
from keras_ssl.data._sources._cached import Files
from keras_ssl.data._sources._source import Joined, Report
from keras_ssl.data._sources._tfds import Tfds
from keras_ssl.data._tables._formats._grid import NotATable
from keras_ssl.data._tables._headings import no_column, places_of
from keras_ssl.data._tables._paths import Finder
from keras_ssl.data._tables._table import read_table

_EXPECTED = (
    "Expected a folder of images, a zip or tar archive, parquet files, a table, an .npz, an image "
    "or tfds:NAME."
)
_WITHOUT_GROUPS = " To drop the groups that a run has on record, give --group-column none."


def open_dataset(config: DataConfig, report: Report = lambda *_: None) -> Dataset:
    """Mistakes in the layout and in the labels show here, before any file is decoded."""
    # Images that are alike enough to stand in for each other must not test each other.
    group = config.positives_column if config.group_column is None else config.group_column
    own = config.replace(group_column=group)
    flag = "--group-column" if config.group_column else "--positives-column"
    dataset = _opened(own, flag).replace(report=report)
    if config.positives_column in (None, own.group_column):
        return dataset.replace(positives=dataset.groups) if config.positives_column else dataset
    # The first reading has given them.
    with warnings.catch_warnings(action="ignore"):
        again = _opened(config.replace(group_column=config.positives_column), "--positives-column")
    return dataset.replace(positives=again.groups)


def _opened(config: DataConfig, group_flag: str) -> Dataset:
    paths = [Path(name).expanduser() for name in sources(config.labels)]
    if absent := [path for path in paths if not path.exists()]:
        raise FileNotFoundError(
            f"There is no {absent[0]}. Expected a table or a folder of class folders."
        )
    # Labels replace the data's classes, so a level of classes is one of theirs.
    has_class_folders = any(open_container(path) is not None for path in paths)
    own = config.replace(class_depth=None) if has_class_folders else config
    data, unmet = _leniently(_open_data, own)
    parts = [data]
    if config.labels:
        labelled, lacking = _leniently(lambda x: _open_labels(x, paths, parts[0]), config)
        # A split or a folder that is named must be in the data or in the labels.
        has_splits = any(each.topic == Topic.SPLITS for each in labelled.assumptions)
        for key, error in {**unmet, **lacking}.items():
            is_met = has_splits if key == "test_split" else has_class_folders
            if key in unmet and (key in lacking or not is_met):
                raise error
        if "class_depth" in lacking:
            raise lacking["class_depth"]
        parts.insert(0, labelled)
        data = _with_labels(data, labelled)
    tables = [x.source.listing for x in parts if isinstance(x.source, Files)]
    group_of = _groups([table for table in tables if table.headings], config, group_flag)
    if group_of is None:
        return data
    data = data.replace(groups=np.array([group_of.get(name, "") for name in data.ids], object))
    if len(missing := data.ids[(data.labels >= 0) & (data.groups == "")]):
        notes.warn(
            f"{len(missing):,} labelled images have no group, and each is taken as a group of its "
            f"own: {', '.join(missing[:10])}"
        )
    return data


def _leniently(
    opener: Callable[[DataConfig], Dataset], config: DataConfig
) -> tuple[Dataset, dict[str, NoSuchPart]]:
    """Opens a source without the settings that it has nothing for, and returns their errors."""
    errors: dict[str, NoSuchPart] = {}
    while True:
        try:
            return opener(config.replace(**dict.fromkeys(errors))), errors
        except NoSuchPart as error:
            if config.labels is None or error.key in errors:
                raise
            errors[error.key] = error


def _open_data(config: DataConfig) -> Dataset:
    """Its `data`, with the data's own labels."""
    if config.data is None:
        return _npz.open_arrays(_npz.SAMPLE, config)
    if config.data.startswith(TFDS_PREFIX):
        return Tfds(config.data.removeprefix(TFDS_PREFIX), config).dataset
    path = Path(config.data).expanduser()
    if _npz.holds_arrays(path):
        return _npz.open_arrays(path, config)
    is_plain = path.is_dir() and not config.follows(Rule.FORMATS)
    if container := Folder(path) if is_plain else open_container(path):
        return Files(container, _listing_of(container, config), config).dataset()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file or folder {path}. {_EXPECTED}")
    folder = Folder(path.parent)
    if not is_image(path):
        return Files(folder, _of_table(path, folder, config), config).dataset()
    _settings.refuse_folder_settings(config, f"the image {path}")
    about_splits = _named_splits.choose([], bool, config).assumption
    about_classes = _settings.of_classes("a single image", (), "--labels FILE")
    listing = Listing([Entry(path.name)], [about_splits, about_classes])
    return Files(folder, listing, config).dataset()


def _listing_of(container: Container, config: DataConfig) -> Listing:
    listing = _side_tables.labelled(container.listing(config), container, config)
    paths = (Path(os.path.realpath(Path(x).expanduser())) for x in sources(config.labels))
    root = container.root
    if not (names := {x.relative_to(root).as_posix() for x in paths if x.is_relative_to(root)}):
        return listing
    return dataclasses.replace(listing, entries=[x for x in listing.entries if x.name not in names])


def _of_table(path: Path, folder: Folder, config: DataConfig) -> Listing:
    # With labels from elsewhere, the column that is named is one of that table.
    own = config.replace(label_column=None) if config.labels else config
    try:
        table = read_table(path, _finder_in(folder, path), own, needs_labels=False)
    except NotATable as error:
        kind = "a Keras model" if path.suffix == ".keras" else file_kinds.describe_file(path)
        raise ValueError(f"{path} is {kind}, which is not read as data. {_EXPECTED}") from error
    _settings.refuse_folder_settings(config, f"the table {path}")
    if config.class_depth != 0:
        return table
    entries = [entry._replace(label=None) for entry in table.entries]
    found = [*(x for x in table.assumptions if x.topic != Topic.CLASSES), _settings.NO_CLASSES]
    return dataclasses.replace(table, entries=entries, assumptions=found, classes=())


def _finder_in(container: Container, table: Path, listing: Listing | None = None) -> Finder:
    """For the cells of a table. The container is listed only if a cell is no path."""

    @functools.cache
    def names() -> list[str]:
        everything = DataConfig(test_split="none", class_depth=0, leave_out=["none"])
        return [entry.name for entry in (listing or container.listing(everything)).entries]

    return Finder(container.root, table.parent, names, container.is_folder)


def _open_labels(config: DataConfig, paths: Sequence[Path], data: Dataset) -> Dataset:
    """Files of the data have the same ids here."""
    if len(paths) == 1 and _npz.holds_arrays(paths[0]):
        return _npz.open_arrays(paths[0], config.replace(labels=None))
    found = [_listed_labels(config, path, data) for path in paths]
    container, listing = found[0]
    if len(found) > 1:
        container = data.source.container if isinstance(data.source, Files) else container
        listing = added_up([_seen_from(container, *each) for each in found])
    return Files(WithOutsiders(container), listing, config).dataset()


def _seen_from(home: Container, container: Container, listing: Listing) -> Listing:
    if container.root == home.root:
        return listing
    if not container.is_folder:
        raise ValueError(f"Several --labels must be tables or folders. Unpack {container.root}.")
    return listing.under(container.root)


def _listed_labels(config: DataConfig, path: Path, data: Dataset) -> tuple[Container, Listing]:
    own = config.replace(labels=None)
    files, container = data.source if isinstance(data.source, Files) else None, open_container(path)
    if container is None:
        home = files.container if files else Folder(path.parent)
        finder = _finder_in(home, path, files.listing if files else None)
        listing, container = read_table(path, finder, config, needs_labels=True), home
    else:
        listing = _listing_of(container, own)
        home = files.container if files else container
        if home.is_folder and container.is_folder and container.root.is_relative_to(home.root):
            listing, container = listing.under(container.root.relative_to(home.root)), home
    if not any(entry.label for entry in listing.entries):
        raise ValueError(f"{path} labels no image. Expected a label column, or a folder per class.")
    return container, listing


def _with_labels(data: Dataset, labelled: Dataset) -> Dataset:
    """The labels replace the data's own. Images that the data lacks follow its rows."""
    is_home = data.source.has_files and labelled.source.name == data.source.name
    row_of = {name: row for row, name in enumerate(data.ids)} if is_home else {}
    rows = np.array([row_of.get(name, -1) for name in labelled.ids])
    inside, extra = labelled.take(rows >= 0), labelled.take((rows < 0) & (labelled.labels >= 0))
    rows = rows[rows >= 0]

    labels, is_test = np.full(len(data), -1, "int32"), data.is_test.copy()
    labels[rows] = inside.labels
    # Labels that name no split of their own follow that of the data.
    if labelled.is_test.any():
        is_test[rows] = inside.is_test
    assumptions = [x for x in data.assumptions if x.topic != Topic.CLASSES] + [
        x._replace(finding=f"For the probes: {x.finding}") if x.topic == Topic.SPLITS else x
        for x in labelled.assumptions
    ]
    none, every = np.zeros(len(extra), bool), np.ones(len(extra), bool)
    found = labelled.replace(
        source=Joined([data.source, labelled.source]),
        places=np.append(data.places, len(data) + extra.places),
        ids=np.append(data.ids, extra.ids),
        labels=np.append(labels, extra.labels),
        is_train=np.append(data.is_train & ~is_test, none),
        is_test=np.append(is_test, extra.is_test),
        is_extra=np.append(data.is_extra, every),
        groups=np.append(data.groups, extra.groups),
        positives=np.append(data.positives, extra.positives),
        assumptions=tuple(assumptions),
        listings=(*data.listings, *labelled.listings),
    )
    is_all_tested = data.source.has_files and found.is_test[found.labels >= 0].all()
    return _with_own_classes(found, data) if is_all_tested else found


def _with_own_classes(found: Dataset, data: Dataset) -> Dataset:
    """Labels that are all of test images need others to teach the probes."""
    names = [found.label(row) for row in range(len(found))]
    own = {row: data.label(row) for row in np.flatnonzero(found.is_train).tolist()}
    finding = "The labels are all of test images, so those are divided to teach the probes too."
    if set(own.values()).intersection(filter(None, names)):
        finding = "The labels are all of test images, so probes learn from the data's own classes."
        names = [own.get(row, name) for row, name in enumerate(names)]
        classes = {name: number for number, name in enumerate(sorted({*filter(None, names)}))}
        labels = np.array([classes.get(name or "", -1) for name in names], "int32")
        found = found.replace(labels=labels, class_names=(*classes,), has_fixed_classes=False)
    note = Assumption(Topic.CLASSES, finding, "--labels FILE")
    return found.replace(assumptions=(*found.assumptions, note))


def _groups(tables: list[Listing], config: DataConfig, flag: str) -> Mapping[str, str] | None:
    """The group of each file, from the table of labels or else from the data's own."""
    named = {
        flag: None if config.group_column == NONE else config.group_column,
        "--path-column": config.path_column,
        "--label-column": None if tables else config.label_column,
    }
    # Of two tables, only one need have each of these.
    for option, name in named.items():
        if name is None or any(places_of(name, table.headings) for table in tables):
            continue
        problem = (
            f"{option} {name!r} needs a table with headings. Give one with a column of paths and "
            "that column, as the data or as --labels."
        )
        if tables:
            where = " or ".join([*sources(config.labels), *sources(config.data)])
            problem = str(no_column(name, [x for y in tables for x in y.headings], option, where))
        raise ValueError(problem + _WITHOUT_GROUPS * (option == "--group-column"))
    return next((table.groups for table in tables if table.groups is not None), None)
