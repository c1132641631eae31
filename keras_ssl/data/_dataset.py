"""An origin that has been opened, and can be read in any rendering."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ssl.data import _findings, _known, _labels, _splits
from keras_ssl.data._arrays import Images, ImageSet
from keras_ssl.data._cache import StoredImages
from keras_ssl.data._config import DataConfig
from keras_ssl.data._images._preprocessing import Preprocessing, Size, share_in_centre, shared_white
from keras_ssl.data._listing import Assumption, Entry, Listing
from keras_ssl.data._sources._files import Files
from keras_ssl.data._sources._opening import open_source
from keras_ssl.data._sources._source import Report, Source
from keras_ssl.data._splits import Scored
from keras_ssl.data._tables._headings import no_column, places_of

_WITHOUT_GROUPS = " To drop the groups that a run has on record, give --group-column none."


class Pictures(NamedTuple):
    """The training images, whole, each filling an array of one size."""

    images: Images
    # Each one's width over its height, as the model should see it.
    aspects: np.ndarray


class Read(NamedTuple):
    images: ImageSet
    rendering: Preprocessing
    # `None` if they were not asked for, or would add nothing to `images.x_train`.
    pictures: Pictures | None = None


class Dataset:
    """Only its first reading of the images, and its first of the labelled ones, gives warnings."""

    def __init__(self, origin: DataConfig, report: Report = lambda *_: None) -> None:
        self.origin, self._report = origin, report
        self._has_class_folders = _labels.is_of_folders(origin)
        # Labels replace the data's classes, so a level of classes is one of theirs.
        own = dataclasses.replace(origin, class_depth=None) if self._has_class_folders else origin
        self.source, self._unmet = _labels.leniently(open_source, own)
        self._last: Read | None = None
        self._told: set[str] = set()

    @functools.cached_property
    def _labels(self) -> Source | None:
        if (labels := self.origin.labels) is not None and not Path(labels).expanduser().exists():
            raise FileNotFoundError(
                f"There is no {labels}. Expected a table or a folder of class folders."
            )
        if labels is None:
            return None
        found, unmet = _labels.leniently(lambda x: _labels.open_labels(x, self.source), self.origin)
        if "class_depth" in unmet:
            raise unmet["class_depth"]
        # A split or a folder that is named must be in the data or in the labels.
        has_splits = any(each.topic == "Splits" for each in found.assumptions)
        for key, error in self._unmet.items():
            if key in unmet or not (has_splits if key == "test_split" else self._has_class_folders):
                raise unmet.get(key, error)
        return found

    @property
    def has_files(self) -> bool:
        return isinstance(self.source, Files)

    @property
    def assumptions(self) -> list[Assumption]:
        """About its layout and its labels, whose mistakes show here before any file is decoded."""
        self._groups()
        if self._labels is None:
            return list(self.source.assumptions)
        own = [each for each in self.source.assumptions if each.topic != "Classes"]
        theirs = [
            x._replace(finding=f"For the probes: {x.finding}") if x.topic == "Splits" else x
            for x in self._labels.assumptions
        ]
        return [*own, *theirs]

    def of_pixels(self, rendering: Preprocessing) -> list[Assumption]:
        """Its scale and its framing, unless they change nothing."""
        return [*self.scale(rendering), *self.framing(rendering)]

    def framing(self, rendering: Preprocessing, even_if_plain: bool = False) -> list[Assumption]:
        sample = self.source.sample(rendering)
        is_told = even_if_plain or not _findings.fits_frame(rendering, sample)
        return [_findings.of_framing(rendering, sample)] if is_told else []

    def scale(self, rendering: Preprocessing, even_if_plain: bool = False) -> list[Assumption]:
        sample = self.source.sample(rendering)
        is_told = even_if_plain or (rendering.white is not None and (sample[:, 3] > 0).any())
        return [_findings.of_white(rendering, sample)] if is_told else []

    def settled(self, wanted: Preprocessing) -> Preprocessing:
        return wanted if wanted.is_settled else wanted.settled(self.source.sample(wanted))

    def images(self, wanted: Preprocessing) -> ImageSet:
        return self.read(wanted).images

    def read(self, wanted: Preprocessing, picture_size: Size | None = None) -> Read:
        found = self._read(self.settled(wanted), picture_size)
        x = found.images.x_train
        # The scale is that of all training files, and not of those that the sample met.
        if wanted.white == "auto" and wanted.rules > 1 and isinstance(self.source, Files):
            assert isinstance(x, StoredImages)
            white = shared_white(x.whites)
            if len(x) and white != found.rendering.white:
                found = self._read(dataclasses.replace(found.rendering, white=white), picture_size)
        with self._once("images"):
            _findings.warn_of(found.images, found.rendering)
        self._last = found
        return found

    def _read(self, rendering: Preprocessing, picture_size: Size | None) -> Read:
        if picture_size is None:
            return Read(self.source.read(rendering, self._report), rendering)
        size = rendering.shape[:2]
        if picture_size == size:
            images = self.source.read(rendering, self._report)
            shapes = self.source_shapes(images.x_train, rendering)
            if rendering.framing == "whole" or (share_in_centre(shapes, size) > 0.99).all():
                return Read(images, rendering)
        images, whole = self.source.read_twice(rendering, picture_size, self._report)
        _splits.check_same_files(images.train_paths, whole.train_paths)
        shapes = self.source_shapes(whole.x_train, rendering)
        # A picture that is stretched for scoring is stretched alike for training.
        shapes = np.broadcast_to(size, (len(shapes), 2)) if rendering.framing == "whole" else shapes
        aspects = (shapes[:, 1] / shapes[:, 0]).astype("float32")
        return Read(images, rendering, Pictures(whole.x_train, aspects))

    def source_shapes(self, images: Images, rendering: Preprocessing) -> np.ndarray:
        """The height, width and channels that each image of a split has in its file."""
        if isinstance(images, StoredImages):
            return images.source_shapes
        return np.broadcast_to(self.source.sample(rendering)[0, :3], (len(images), 3))

    def scored(self, wanted: Preprocessing) -> Scored | None:
        """The set to score on, which needs enough labels. Of a table's, no others are decoded."""
        rendering = self.settled(wanted)
        with self._once("scored"):
            if self._labels is None:
                is_read = self._last is not None and self._last.rendering == rendering
                labelled = self._last.images if self._last and is_read else self.images(rendering)
            else:
                labelled = self._labels.read(rendering, self._report)
                known = self._last.images.skipped if self._last else {}
                news = {k: v for k, v in labelled.skipped.items() if k not in known}
                _findings.warn_of(dataclasses.replace(labelled, skipped=news), rendering)
            scored = _splits.with_test_split(labelled, self._groups())
        if self._labels is not None and scored is None:
            raise ValueError(
                f"{self.origin.labels} has too few labels to score with. Expected at least two "
                "classes, with several images of each."
            )
        return scored

    def labelled(self, wanted: Preprocessing) -> Scored:
        """Only the labelled images, which must be enough to score with."""
        if (images := self.scored(wanted)) is None:
            raise ValueError(
                f"{self.origin.data} has too few labels to score with. Expected a folder per "
                "class, --labels or `y_train`, with at least two classes and several images of "
                "each."
            )
        return _splits.only_labelled(images)

    def known_of(self, images: ImageSet, rendering: Preprocessing) -> _known.Known:
        """`images` are its own, in this settled rendering."""
        if self._labels is None:
            return _known.of(images, None, self._groups())
        if not _labels.names_files_of(self._labels, self.source):
            raise ValueError(
                f"{self.origin.labels} cannot label images of {self.origin.data}. Expected a table "
                "of its files, or class folders inside it."
            )
        return _known.of(images, self._labels.read(rendering, self._report), self._groups())

    def some(self, paths: Sequence[str], rendering: Preprocessing) -> Images:
        """These of its files, row for row. No others are decoded."""
        assert isinstance(self.source, Files)
        listing = Listing([Entry(path) for path in paths])
        part = Files(self.source.container, listing, self.origin.data_rules, is_part=True)
        images = part.read(rendering, self._report)
        _splits.check_same_files(tuple(paths), images.train_paths)
        return images.x_train

    def positives(self) -> Mapping[str, str] | None:
        """The group of each file under `positives_column`."""
        column = self.origin.positives_column
        return None if column is None else _labels.cells_under(column, self.origin, self.source)

    def _groups(self) -> Mapping[str, str] | None:
        """The group of each file, from the table of labels or else from the data's own."""
        origin, sources = self.origin, (self._labels, self.source)
        tables = [x.listing for x in sources if isinstance(x, Files) and x.listing.headings]
        for key in ("group_column", "label_column", "path_column"):
            if not tables and (column := getattr(origin, key)) is not None:
                raise ValueError(
                    f"The {key.replace('_', ' ')} {column!r} needs a table with headings. Give one "
                    "with a column of paths and that column, as the data or as --labels."
                    + _WITHOUT_GROUPS
                    * (key == "group_column")
                )
        where = " or ".join(filter(None, (origin.labels, origin.data)))
        # Of two tables, only one need have each of these.
        for flag, name in (
            ("--group-column", origin.group_column),
            ("--path-column", origin.path_column),
        ):
            if name is not None and not any(places_of(name, x.headings) for x in tables):
                error = no_column(name, [x for each in tables for x in each.headings], flag, where)
                raise ValueError(f"{error}{_WITHOUT_GROUPS * (flag == '--group-column')}")
        return next((table.groups for table in tables if table.groups is not None), None)

    @contextlib.contextmanager
    def _once(self, subject: str) -> Iterator[None]:
        with warnings.catch_warnings() if subject in self._told else contextlib.nullcontext():
            if subject in self._told:
                warnings.simplefilter("ignore")
            yield
        self._told.add(subject)
