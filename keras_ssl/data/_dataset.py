"""The table of images that every source ends in."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from keras_ssl._base import notes
from keras_ssl._base.rules import Rule
from keras_ssl.data import _lazy
from keras_ssl.data._images._preprocessing import Preprocessing, Size, shared_max_value
from keras_ssl.data._lazy import Images
from keras_ssl.data._listing import Assumption, Listing
from keras_ssl.data._sources._source import Report, Source

_MOST_NAMED = 20
# A JPEG is decoded at twice a frame's size or more, which serves pictures up to this many frames.
_LARGEST_PICTURE_IN_FRAMES = 2.4
# What a column holds until the set is read.
_UNREAD: Any = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A row for each image. Opening one decodes nothing, and `read` fills in the last columns.

    Attributes:
        places: Where `source` has each row.
        ids: A file's path inside the data, or a name such as `train[12]`.
        labels: Places in `class_names`, or -1. Without names, the numbers are the classes.
        is_train: Whether a run may train on it.
        is_test: Whether it is in the split that is meant for scoring.
        is_extra: Whether only the labels brought it, from outside the data.
        groups: Such as a patient, or "". A group stays on one side of every split.
        positives: The group whose images stand in for each other in training, or "".
        has_fixed_classes: Whether the data numbers its classes, so that an empty one stays.
        targets: What a task has made of the labels, unless they are its classes.
        listings: What the data says of its files, and then what the labels say.
        facts: Its `FACTS`, such as its size in the file and the hash of its content.
        signatures: What near-copies are found by.
        keys: They name the pixels of `images` in the feature cache.
        pictures: The whole pictures, if training crops from those and not from `images`.
        skipped: The files that could not be read, with the reasons.
    """

    source: Source
    places: np.ndarray
    ids: np.ndarray
    labels: np.ndarray
    is_train: np.ndarray
    is_test: np.ndarray
    is_extra: np.ndarray
    groups: np.ndarray
    positives: np.ndarray
    class_names: tuple[str, ...]
    assumptions: tuple[Assumption, ...]
    has_fixed_classes: bool = True
    report: Report = lambda *_: None
    targets: np.ndarray | None = None
    listings: tuple[Listing, ...] = ()

    preprocessing: Preprocessing = _UNREAD
    images: Images = _UNREAD
    facts: np.ndarray = _UNREAD
    signatures: Images = _UNREAD
    keys: np.ndarray = _UNREAD
    pictures: Images | None = _UNREAD
    skipped: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        source: Source,
        labels: np.ndarray,
        class_names: Sequence[str],
        assumptions: Sequence[Assumption],
        ids: Sequence[str] = (),
    ) -> Self:
        """All the places of a source, which has its test split last."""
        is_test, count = source.is_test, len(source.is_test)
        splits = {"train": count - is_test.sum(), "test": is_test.sum()}
        ids = ids or [f"{name}[{row}]" for name, size in splits.items() for row in range(size)]
        columns = np.array(ids, object), labels.astype("int32"), ~is_test, is_test
        blank = np.zeros(count, bool), np.full(count, "", object), np.full(count, "", object)
        return cls(source, np.arange(count), *columns, *blank, (*class_names,), (*assumptions,))

    def __len__(self) -> int:
        return len(self.places)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def take(self, rows: Any) -> Self:
        """These rows, by their numbers or by a mask."""
        columns = {name: x for name, x in vars(self).items() if isinstance(x, Images)}
        return self.replace(**{name: _lazy.subset(x, rows) for name, x in columns.items()})

    def like(self, other: "Dataset") -> Self:
        """The rows that another set of the same source has, in its order."""
        ours, theirs = (zip(x.places, x.facts["frame"], strict=True) for x in (self, other))
        rows = {key: row for row, key in enumerate(ours)}
        return self.take(np.array([rows[key] for key in theirs], int))

    @property
    def truth(self) -> np.ndarray:
        return self.labels if self.targets is None else self.targets

    def class_name(self, number: int) -> str:
        return self.class_names[number] if self.class_names else str(number)

    def label(self, row: int) -> str | None:
        return None if self.labels[row] < 0 else self.class_name(self.labels[row])

    def sample(self, wanted: Preprocessing) -> np.ndarray:
        """The `FACTS` of some training images."""
        places = np.unique(self.places[self.is_train] if self.is_train.any() else self.places)
        if not len(places) or not len(found := self.source.sample(places, wanted)):
            some = wanted.replace(size=(32, 32), channels=wanted.channels or 3, max_value=None)
            skipped = self.source.read(places[:1], [some], self.report).skipped if len(self) else {}
            raise self._nothing_readable(self._named(skipped))
        return found

    def settled(self, wanted: Preprocessing, side: int = 64) -> Preprocessing:
        is_open = None in (wanted.size, wanted.channels) or wanted.max_value == "auto"
        return wanted.settled(self.sample(wanted), side) if is_open else wanted

    def read(self, wanted: Preprocessing, picture_size: Size | None = None) -> Self:
        """The readable rows with their pixels. A file with several frames gets a row for each."""
        found = self._read(self.settled(wanted), picture_size)
        # The scale is that of all training files, and not of those that the sample met.
        if wanted.max_value == "auto" and wanted.follows(Rule.TAGS) and found.is_train.any():
            top = shared_max_value(found.facts[found.is_train])
            if top != found.preprocessing.max_value:
                found = self._read(found.preprocessing.replace(max_value=top), picture_size)
        if self.images is None:
            found._warn()
        return found

    def read_again(self, wanted: Preprocessing) -> Self:
        """The same rows under another preprocessing."""
        if len(found := self.read(wanted)) < len(self):
            name, reason = min(found.skipped.items() - self.skipped.items())
            raise ValueError(
                f"{name} can be read for one model, but not for another: {reason}. Remove it from "
                "the data."
            )
        return found

    def _read(self, wanted: Preprocessing, picture_size: Size | None) -> Self:
        whole = wanted.replace(size=picture_size, framing="whole")
        if picture_size is None or whole == wanted:
            return self._decoded([wanted])
        if min(picture_size) > _LARGEST_PICTURE_IN_FRAMES * max(wanted.shape[:2]):
            found = self._decoded([wanted])
            return found.replace(pictures=found.read_again(whole).images)
        found = self._decoded([wanted, whole])
        is_same = picture_size == wanted.size and wanted.cuts_nothing(found.facts)
        return found.replace(pictures=None) if is_same else found

    def _decoded(self, wanted: Sequence[Preprocessing]) -> Self:
        found = self.source.read(np.unique(self.places), wanted, self.report)
        skipped = {**self.skipped, **self._named(found.skipped)}
        starts, ends = (np.searchsorted(found.places, self.places, x) for x in ("left", "right"))
        if self.images is None:
            rows = np.repeat(np.arange(len(self)), ends - starts)
            frames = np.arange(len(rows)) - np.searchsorted(rows, rows)
        else:
            # The pages of a TIFF may be frames for one model, and channels for another.
            is_same = self.facts["frames"] == ends - starts
            skipped = dict.fromkeys(self.ids[~is_same], "its number of frames differs") | skipped
            rows = np.flatnonzero(is_same)
            frames = self.facts["frame"][rows]
        if not len(rows):
            raise self._nothing_readable(skipped)
        picks, table = starts[rows] + frames, self.take(rows)
        ids, facts = table.ids.copy(), found.facts[picks]
        for row in np.flatnonzero((facts["frames"] > 1) & (self.images is None)):
            ids[row] = f"{ids[row]}#{frames[row] + 1}"
        images = [_lazy.subset(each, picks) for each in found.images]
        # A folder that holds no readable image is no class.
        kept = self.labels if self.has_fixed_classes else table.labels
        gone = np.setdiff1d(self.labels, np.append(kept, -1))
        return table.replace(
            labels=table.labels - np.searchsorted(gone, table.labels).astype("int32"),
            class_names=tuple(np.delete(np.array(self.class_names, object), gone)),
            ids=ids,
            preprocessing=wanted[0],
            images=images[0],
            pictures=images[1] if len(images) > 1 else None,
            facts=facts,
            signatures=_lazy.subset(found.signatures, picks),
            keys=found.keys[picks],
            skipped=dict(sorted(skipped.items())),
        )

    def _named(self, skipped: Mapping[int, str]) -> dict[str, str]:
        rows = np.flatnonzero(np.isin(self.places, list(skipped)))
        return {self.ids[row]: skipped[self.places[row]] for row in rows}

    def _nothing_readable(self, skipped: Mapping[str, str]) -> ValueError:
        first = " The first is {} ({}).".format(*min(skipped.items())) if skipped else ""
        return ValueError(
            f"There is no readable image in {self.source.name}, among {len(self)} files.{first}"
        )

    def _warn(self) -> None:
        if count := len(self.skipped):
            named = [f"{name} ({why})" for name, why in list(self.skipped.items())[:_MOST_NAMED]]
            more = f", and {count - _MOST_NAMED} more; `keras-ssl inspect` lists all"
            listed = ", ".join(named) + more * (count > _MOST_NAMED)
            notes.warn(f"Skipped {count} unreadable files: {listed}")
        tops, given = self.facts["max_value"], self.preprocessing.max_value
        found = np.unique(tops[tops > 0]).tolist()
        if given is None and len(found) > 1:
            notes.warn(
                "Each file of floats is scaled by its own values, and these take white to be "
                f"{' or '.join(map(str, found))}. If they share a scale, give it with `white` or "
                f"--white, such as {found[-1]}."
            )
        # The usual values of white are 255 times apart.
        elif isinstance(given, float) and found and not given / 100 < found[-1] < given * 100:
            notes.warn(
                f"Floats are read with white at {given:g}, and these files look as if theirs were "
                f"{found[-1]}. If so, give that with `white` or --white."
            )
