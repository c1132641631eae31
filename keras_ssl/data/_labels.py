"""The labelled images that score a run."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_ssl.data import _csv, _files, _image, _listing, _paths, _sources
from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._splits import Scored, only_labelled, with_test_split


def read_with_labels(
    source: str | None,
    labels: str | None,
    wanted: _image.RequestedShape,
    report: _files.Report,
    group_column: str | None = None,
) -> tuple[ImageSet, Scored | None]:
    """A source's images, and the set to score on, which needs enough labels."""
    file = None if labels is None else Path(labels).expanduser()
    if file is not None and not file.exists():
        raise FileNotFoundError(f"There is no {file}. Expected a CSV or a folder of class folders.")
    images = _sources.read_source(source, wanted, report, file, group_column)
    labelled = (
        images if file is None else _labelled(file, source, images, wanted, report, group_column)
    )
    scored = with_test_split(labelled, _groups(source, file, images, group_column))
    if file is not None and scored is None:
        raise ValueError(
            f"{file} has too few labels to score with. Expected at least two classes, with "
            "several images of each."
        )
    _warn_of_missing_groups(scored)
    return images, scored


def read_for_scoring(
    source: str | None,
    labels: str | None,
    shape: _image.RequestedShape | Sequence[int] | None,
    report: _files.Report = lambda *_: None,
    group_column: str | None = None,
) -> Scored:
    """Only the labelled images, for a model of this shape."""
    wanted = shape or _image.RequestedShape()
    if not isinstance(wanted, _image.RequestedShape):
        wanted = _sources.requested_shape(wanted[:2], wanted[2])
    _, images = read_with_labels(source, labels, wanted, report, group_column)
    if images is None:
        raise ValueError(
            f"{source} has too few labels to score with. Expected a folder per class, --labels or "
            "`y_train`, with at least two classes and several images of each."
        )
    return only_labelled(images)


def _root(file: Path, source: str | None, images: ImageSet) -> Path:
    return (_sources.root_of(source) if images.train_paths else None) or (
        _sources.root_of(file) or file
    )


def _finder(table: Path, source: str | None, images: ImageSet) -> _paths.Finder:
    root, known = _root(table, source, images), images.train_paths + images.test_paths
    return _paths.Finder(root, table.parent, lambda: known or _sources.names_in(root))


def _labelled(
    file: Path,
    source: str | None,
    images: ImageSet,
    wanted: _image.RequestedShape,
    report: _files.Report,
    group_column: str | None,
) -> ImageSet:
    """The images that a CSV or a class folder labels, in the shape of those of `source`."""
    shape = images.x_train.shape[1:]
    if not file.is_dir() and not _sources.is_table(file):
        alike = dataclasses.replace(wanted, size=(shape[0], shape[1]), channels=shape[2])
        return _sources.read_source(file, alike, report)
    root = _root(file, source, images)
    if file.is_dir():
        folder = Path(os.path.realpath(file))
        inside = folder.is_relative_to(root)
        prefix = folder.relative_to(root) if inside else folder
        entries = [e._replace(name=(prefix / e.name).as_posix()) for e in _listing.entries(file)]
    else:
        entries = _csv.entries(file, _finder(file, source, images), True, group_column)
    entries = [entry for entry in entries if entry.label is not None]
    if not entries:
        raise ValueError(f"{file} labels no image. Expected a label column, or a folder per class.")
    if not any(entry.is_test for entry in entries):
        tests = set(images.test_paths)
        entries = [entry._replace(is_test=entry.name in tests) for entry in entries]
    if all(entry.is_test for entry in entries):
        entries = [entry._replace(is_test=False) for entry in entries]
    return _files.read(root, entries, _files.cache_like(images.x_train, root), report, tidy=False)


def _groups(
    source: str | None, file: Path | None, images: ImageSet, column: str | None
) -> dict[str, str] | None:
    """The group of each file, from the table of labels or else from the data's own."""
    if column is None:
        return None
    given = [file, Path(source).expanduser() if source and _sources.root_of(source) else None]
    tables = [x for x in given if x is not None and x.is_file() and _sources.is_table(x)]
    if not tables:
        raise ValueError(
            f"The group column {column!r} needs a table. Give a CSV with a column of paths and "
            "that column, as the data or as --labels."
        )
    headings: list[str] = []
    for table in tables:
        found = _csv.columns(table, _finder(table, source, images))
        if (cells := found.get(_csv.heading(column))) is not None:
            return cells
        headings += found
    raise ValueError(
        f"There is no column {column!r} in {' or '.join(map(str, tables))}. Expected one of the "
        f"headings {headings} for --group-column."
    )


def _warn_of_missing_groups(scored: Scored | None) -> None:
    if scored is None or scored.group_of is None:
        return
    if missing := [x for x in only_labelled(scored).paths if x not in scored.group_of]:
        warnings.warn(
            f"{len(missing):,} labelled images have no group, and each is taken as a group of its "
            f"own: {', '.join(missing[:10])}",
            stacklevel=2,
        )


def transfer_labels(labelled: ImageSet, images: ImageSet) -> np.ndarray:
    """The training labels of `labelled`, for those training images of `images` that it shares."""
    assert labelled.y_train is not None
    by_name = dict(zip(labelled.train_paths, labelled.y_train.tolist(), strict=False))
    found = [by_name.get(name, -1) for name in images.train_paths]
    return np.array(found or [-1] * len(images.x_train), "int32")
