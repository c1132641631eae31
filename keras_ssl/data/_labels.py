"""The labelled images that score a run."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl.data import _arrays, _csv, _files, _image, _listing, _paths, _sources
from keras_ssl.data._arrays import ImageSet


def read_with_labels(
    source: str | None, labels: str | None, wanted: _image.RequestedShape, report: _files.Report
) -> tuple[ImageSet, ImageSet | None]:
    """A source's images, and the set to score on, which needs enough labels."""
    file = None if labels is None else Path(labels).expanduser()
    if file is not None and not file.exists():
        raise FileNotFoundError(f"There is no {file}. Expected a CSV or a folder of class folders.")
    images = _sources.read_source(source, wanted, report, ignored=file)
    if file is None:
        return images, with_test_split(images)
    labelled = with_test_split(_labelled(file, source, images, wanted, report))
    if labelled is None:
        raise ValueError(
            f"{file} has too few labels to score with. Expected at least two classes, with "
            "several images of each."
        )
    return images, labelled


def read_for_scoring(
    source: str | None,
    labels: str | None,
    shape: _image.RequestedShape | Sequence[int] | None,
    report: _files.Report = lambda *_: None,
) -> ImageSet:
    """Only the labelled images, for a model of this shape."""
    wanted = shape or _image.RequestedShape()
    if not isinstance(wanted, _image.RequestedShape):
        wanted = _sources.requested_shape(wanted[:2], wanted[2])
    _, images = read_with_labels(source, labels, wanted, report)
    if images is None:
        raise ValueError(
            f"{source} has too few labels to score with. Expected a folder per class, --labels or "
            "`y_train`, with at least two classes and several images of each."
        )
    return only_labelled(images)


def _labelled(
    file: Path,
    source: str | None,
    images: ImageSet,
    wanted: _image.RequestedShape,
    report: _files.Report,
) -> ImageSet:
    """The images that a CSV or a class folder labels, in the shape of those of `source`."""
    shape = images.x_train.shape[1:]
    if not file.is_dir() and not _sources.is_table(file):
        alike = dataclasses.replace(wanted, size=(shape[0], shape[1]), channels=shape[2])
        return _sources.read_source(file, alike, report)
    root = _sources.root_of(source) if images.train_paths else None
    root = root or _sources.root_of(file) or file
    if file.is_dir():
        folder = Path(os.path.realpath(file))
        inside = folder.is_relative_to(root)
        prefix = folder.relative_to(root) if inside else folder
        entries = [e._replace(name=(prefix / e.name).as_posix()) for e in _listing.entries(file)]
    else:
        known = images.train_paths + images.test_paths
        finder = _paths.Finder(root, file.parent, lambda: known or _sources.names_in(root))
        entries = _csv.entries(file, finder, needs_labels=True)
    entries = [entry for entry in entries if entry.label is not None]
    if not entries:
        raise ValueError(f"{file} labels no image. Expected a label column, or a folder per class.")
    if not any(entry.is_test for entry in entries):
        tests = set(images.test_paths)
        entries = [entry._replace(is_test=entry.name in tests) for entry in entries]
    if all(entry.is_test for entry in entries):
        entries = [entry._replace(is_test=False) for entry in entries]
    return _files.read(root, entries, _files.cache_like(images.x_train, root), report, tidy=False)


def with_test_split(images: ImageSet) -> ImageSet | None:
    """The set with a labelled test split, or `None` if it has too few labels.

    Images that are held out stay in the training split, without their labels.
    """
    if images.y_train is None or len(np.unique(images.y_train[images.y_train >= 0])) < 2:
        return None
    if images.y_test is not None and (images.y_test >= 0).any():
        unknown = np.setdiff1d(images.y_test[images.y_test >= 0], images.y_train)
        if len(unknown):
            names = [images.class_names[n] if images.class_names else str(n) for n in unknown[:10]]
            warnings.warn(
                f"The test split has classes that no training image has, and that no probe can "
                f"get right: {', '.join(names)}.",
                stacklevel=2,
            )
        return images
    return hold_out(images)


def hold_out(images: ImageSet) -> ImageSet | None:
    """Makes a fixed fifth of each class of the training split the test split."""
    y = images.y_train
    assert y is not None
    generator = np.random.default_rng(0)
    members = [generator.permutation(np.flatnonzero(y == each)) for each in np.unique(y[y >= 0])]
    held = np.sort(np.concatenate([rows[: (len(rows) + 3) // 5] for rows in members]))
    if not len(held):
        return None
    y_train = y.copy()
    y_train[held] = -1
    return dataclasses.replace(
        images,
        y_train=y_train,
        x_test=_arrays.subset(images.x_train, held),
        y_test=y[held],
        test_paths=tuple(images.train_paths[row] for row in held if images.train_paths),
    )


def only_labelled(images: ImageSet) -> ImageSet:
    changes: dict[str, Any] = {}
    for split in ("train", "test"):
        x, y, paths = (
            getattr(images, key) for key in (f"x_{split}", f"y_{split}", f"{split}_paths")
        )
        if len(rows := np.flatnonzero(y >= 0)) < len(y):
            changes[f"x_{split}"], changes[f"y_{split}"] = _arrays.subset(x, rows), y[rows]
            changes[f"{split}_paths"] = tuple(paths[row] for row in rows if paths)
    return dataclasses.replace(images, **changes)


def transfer_labels(labelled: ImageSet, images: ImageSet) -> np.ndarray:
    """The training labels of `labelled`, for those training images of `images` that it shares."""
    assert labelled.y_train is not None
    by_name = dict(zip(labelled.train_paths, labelled.y_train.tolist(), strict=False))
    found = [by_name.get(name, -1) for name in images.train_paths]
    return np.array(found or [-1] * len(images.x_train), "int32")
