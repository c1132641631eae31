"""Finds files that are the same, byte for byte."""

import collections
import hashlib
import zlib
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from keras_ssl.data._arrays import Images, ImageSet, row_names
from keras_ssl.data._cache import StoredImages
from keras_ssl.data._sources._files import Files
from keras_ssl.data._sources._source import Source


class Identical(NamedTuple):
    """The first `across_splits` groups have images in both the training and the test split."""

    groups: list[list[str]]
    across_splits: int


def identical(source: Source, images: ImageSet, scored: ImageSet | None) -> Identical:
    """Only files with the same pixels are read again. Arrays' images go by split and row."""
    splits = [x for x in (images.x_train, images.x_test) if x is not None]
    places = [(side, row) for side, x in enumerate(splits) for row in range(len(x))]
    names = row_names(images)
    alike = [i for group in _groups(crc for x in splits for crc in _checksums(x)) for i in group]
    if isinstance(source, Files):
        hashes = source.content_hashes([names[i] for i in alike])
    else:
        pixels = (splits[side][row] for side, row in (places[i] for i in alike))
        hashes = [hashlib.sha256(image.tobytes()).digest() for image in pixels]
    tested = {*names[len(images.x_train) :], *(scored.test_paths if scored else ())}
    groups = [[names[alike[i]] for i in group] for group in _groups(hashes)]
    across = [len({name in tested for name in group}) == 2 for group in groups]
    order = sorted(range(len(groups)), key=lambda i: not across[i])
    return Identical([groups[i] for i in order], sum(across))


def _checksums(images: Images) -> Sequence[int]:
    if isinstance(images, StoredImages):
        return images.checksums.tolist()
    return [zlib.crc32(image.tobytes()) for image in images]


def _groups(keys: Iterable[Hashable]) -> list[list[int]]:
    """The places of each key that comes more than once."""
    places = collections.defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return [group for group in places.values() if len(group) > 1]
