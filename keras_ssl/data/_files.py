"""Reads a list of image files through the cache."""

import contextlib
import os
import stat
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_ssl.data import _arrays, _cache, _decoding, _image, _lazy
from keras_ssl.data._listing import Entry

Report = Callable[[int, int], None]
_Fetched = tuple[_cache.StoredImages, list[Entry], dict[str, str]]

_SAMPLE = 48
# Enough to keep the threads busy. A whole list at once would hold a future for each file.
_CHUNK = 256


class Identity(NamedTuple):
    folder: str
    white: int


def load(
    root: Path,
    entries: Sequence[Entry],
    wanted: _image.RequestedShape,
    report: Report,
    tidy: bool = True,
) -> _arrays.ImageSet:
    training = [entry for entry in entries if not entry.is_test]
    sample = _sample(root, training or entries, wanted.channels)
    dtype = "float32" if sample[:, 3].any() else "uint8"
    # One scale for all files, or a dark image would come out brighter than a light one.
    identity = Identity(os.path.realpath(root), int(sample[:, 4].max()))
    cache = _cache.Cache(
        identity, wanted.shape(sample[:, :3].tolist()), dtype, wanted.interpolation
    )
    return read(root, entries, cache, report, tidy)


def cache_like(images: _arrays.Images, root: Path) -> _cache.Cache:
    """For more files of the same form. It is these images' own, if they come from files."""
    own = images.cache if isinstance(images, _cache.StoredImages) else None
    if own and isinstance(own.identity, Identity):
        return own
    identity = Identity(os.path.realpath(root), 0)
    interpolation = own.interpolation if own else None
    return _cache.Cache(identity, images.shape[1:], images.dtype, interpolation)


def read(
    root: Path, entries: Sequence[Entry], cache: _cache.Cache, report: Report, tidy: bool = True
) -> _arrays.ImageSet:
    small = _read_small(root, entries, cache, report, tidy) if cache.interpolation else None
    images, kept, skipped = small or _decoded(root, entries, cache, report, tidy)
    if not kept:
        raise _nothing_readable(root, len(entries), skipped)
    if skipped:
        warnings.warn(f"Skipped {len(skipped)} unreadable files: {_named(skipped)}", stacklevel=2)
    classes = sorted({entry.label for entry in kept if entry.label is not None})
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    fields: dict[str, Any] = {"class_names": tuple(classes), "skipped": skipped}
    for split, is_test in (("train", False), ("test", True)):
        rows = [row for row, entry in enumerate(kept) if entry.is_test == is_test]
        labels = np.array([numbers.get(kept[row].label, -1) for row in rows], "int32")
        if rows or not is_test:
            fields[f"x_{split}"] = images.subset(rows)
            fields[f"y_{split}"] = labels if (labels >= 0).any() else None
            fields[f"{split}_paths"] = tuple(kept[row].name for row in rows)
    return _arrays.ImageSet(**fields)


def _decoded(
    root: Path, entries: Sequence[Entry], cache: _cache.Cache, report: Report, tidy: bool
) -> _Fetched:
    height, width, channels = cache.shape

    def shrink(path: str) -> _cache.CacheItem:
        image, size = _decoding.decode(path, channels, (height, width))
        scaled = _decoding.to_byte_scale(image, cache.identity.white)
        return _image.conform(scaled, cache.shape, cache.interpolation), (*size, image.shape[2])

    return _fetch(root, entries, cache, shrink, report, tidy)


def _read_small(
    root: Path, entries: Sequence[Entry], cache: _cache.Cache, report: Report, tidy: bool
) -> _Fetched | None:
    """Files that share a size below that of `cache` are stored at their own."""
    sizes = np.unique(_sample(root, entries, cache.shape[2])[:, :2], axis=0).tolist()
    if len(sizes) > 1 or not _lazy.is_worthwhile(sizes[0], cache.shape, cache.interpolation):
        return None
    own = _cache.Cache(cache.identity, (*sizes[0], cache.shape[2]), cache.dtype)
    images, kept, skipped = _decoded(root, entries, own, report, tidy)
    # A file that the sample missed may have had more detail.
    is_whole = (images.source_shapes[:, :2] == sizes[0]).all()
    return (_lazy.Enlarged(images, cache), kept, skipped) if is_whole else None


def _sample(root: Path, entries: Sequence[Entry], channels: int | None) -> np.ndarray:
    """The height, width, channels, whether it is deep, and the white of some readable files."""

    def describe(path: str) -> _cache.CacheItem:
        image, size = _decoding.decode(path, channels, (32, 32))
        is_grey = image.shape[2] == 3 and (image == image[..., :1]).all()
        shape = (*size, 1 if is_grey else image.shape[2])
        return np.array([*shape, image.dtype != np.uint8, _decoding.white_of(image)]), shape

    cache = _cache.Cache((os.path.realpath(root), "sample", channels), (5,), "int32")
    order = np.random.default_rng(0).permutation(len(entries))
    skipped: dict[str, str] = {}
    # More than one round is needed only if hardly any file is an image.
    for start in range(0, len(order), _SAMPLE):
        chosen = [entries[place] for place in order[start : start + _SAMPLE]]
        found, _, failed = _fetch(root, chosen, cache, describe, lambda *_: None, False)
        if len(found):
            return found[:]
        skipped |= failed
    raise _nothing_readable(root, len(entries), skipped)


def _fetch(
    root: Path,
    entries: Sequence[Entry],
    cache: _cache.Cache,
    convert: Callable[[str], _cache.CacheItem],
    report: Report,
    tidy: bool,
) -> _Fetched:
    """The readable files' images, their entries, and the reason for each of the others."""
    base = os.path.realpath(root)
    skipped: dict[str, str] = {}

    def located(entry: Entry) -> str:
        return os.path.normpath(os.path.join(base, entry.name))  # noqa: PTH118

    @contextlib.contextmanager
    def noting_failure(entry: Entry) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            skipped[entry.name] = getattr(error, "strerror", None) or str(error)

    keys, present = [], []
    for entry in entries:
        with noting_failure(entry):
            status = os.stat(located(entry))  # noqa: PTH116
            # Opening a pipe would wait for ever.
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("it is not an ordinary file, or cannot be opened")
            keys.append(_cache.digest(located(entry), _cache.stamp(status)))
            present.append(entry)

    def attempt(place: int) -> _cache.CacheItem:
        with noting_failure(present[place]):
            return convert(located(present[place]))
        return None

    def produce(places: list[int]) -> Iterator[_cache.CacheItem]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            for start in range(0, len(places), _CHUNK):
                for done, item in enumerate(pool.map(attempt, places[start : start + _CHUNK])):
                    yield item
                    report(start + done + 1, len(places))

    with _decoding.quietly():
        images, places = cache.fetch(keys, produce, tidy)
    return images, [present[place] for place in places], dict(sorted(skipped.items()))


def _named(skipped: Mapping[str, str], most: int = 20) -> str:
    named = [f"{name} ({reason})" for name, reason in list(skipped.items())[:most]]
    more = f", and {len(skipped) - most} more; `keras-ssl inspect` lists all"
    return ", ".join(named) + (more if len(skipped) > most else "")


def _nothing_readable(root: Path, count: int, skipped: Mapping[str, str]) -> ValueError:
    first = f" The first is {_named(dict([min(skipped.items())]))}." if skipped else ""
    return ValueError(f"There is no readable image in {root}, among {count} files.{first}")
