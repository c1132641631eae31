"""What zip, tar and parquet files share: each holds numbered members, and several are one set."""

import abc
import io
import itertools
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, BinaryIO, Generic, TypeVar, cast

import numpy as np

from keras_ssl._base import file_kinds
from keras_ssl.data._cache import stamp
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._images import _decoding
from keras_ssl.data._images._decoders import _decoder

# What the standard library raises for a stream that is damaged.
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
NOT_A_FILE = "it is a link or a device, and not an ordinary file"

_MOST_IN_MEMORY = 2**24

# Gives a member's content, until the next one is listed.
Reader = Callable[[], bytes]


class Shard(abc.ABC):
    """One file. Of each member it keeps only a few numbers, since there may be millions."""

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path, (os.path.realpath(path), stamp(path.stat()))

    @abc.abstractmethod
    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        """One for each of these rows, which rise."""

    def damaged(self, reason: object) -> ValueError:
        return ValueError(
            f"{self.path} is cut short or damaged ({str(reason).rstrip('.')}), so some of its "
            "images would be missing. Copy or download it again."
        )


class Archive(Shard):
    @abc.abstractmethod
    def members(self) -> Iterator[tuple[str, Reader | None]]:
        """The name of each row, as it is written. Folders have no row."""


_Kind = TypeVar("_Kind", bound=Shard)


class Packed(Container, Generic[_Kind]):
    """It knows the names of its last listing.

    Attributes:
        shards: By their paths under the folder that holds them, in order.
    """

    def __init__(self, root: Path, shards: Mapping[str, _Kind]) -> None:
        self.root, self.shards = root, shards
        self._numbered = list(shards.values())
        # A member's address is its shard's number above its row.
        self._addresses: dict[str, int] = {}

    def remember(self, names: Iterable[str], rows: Iterable[Iterable[int]]) -> None:
        """`rows` are those of the names, shard by shard."""
        addresses = (number << 32 | row for number, each in enumerate(rows) for row in each)
        self._addresses = dict(zip(names, addresses, strict=True))

    def stamp(self, name: str) -> object:
        if name not in self._addresses:
            raise ValueError(f"it is not in {self.root.name}")
        number, row = divmod(self._addresses[name], 2**32)
        return self._numbered[number].stamp, row

    def openers(self, names: Sequence[str]) -> Iterator[tuple[int, Opener]]:
        addresses = np.fromiter((self._addresses[name] for name in names), "int64", len(names))
        order = np.argsort(addresses, kind="stable")
        for number, group in itertools.groupby(map(int, order), lambda x: addresses[x] >> 32):
            places, shard = list(group), self._numbered[number]
            if stamp(shard.path.stat()) != shard.stamp[1]:
                raise OSError(f"{shard.path} changed while it was read. Run the command again.")
            rows = (addresses[places] % 2**32).tolist()
            yield from zip(places, shard.openers(rows), strict=True)


def too_large(size: int) -> str | None:
    """The reason, if not even 64-bit values could make an image within the limit so large."""
    if size <= 3 * _decoder.MOST_PIXELS * 8 + 2**20:
        return None
    limit = f"the limit of {_decoder.MOST_PIXELS:,} pixels"
    return f"it has {size:,} bytes, which is more than an image within {limit} can have"


def refusing(reason: str) -> Opener:
    def refuse() -> BinaryIO:
        raise ValueError(reason)

    return refuse


def held(stream: IO[bytes], size: int) -> BinaryIO:
    """A member of this size, as a file that seeks quickly and no longer needs its archive."""
    if size <= _MOST_IN_MEMORY:
        return io.BytesIO(stream.read(size))
    start = stream.read(file_kinds.ENOUGH_BYTES)
    if not _decoding.begins_as_image(start):
        raise ValueError(f"it is {file_kinds.describe(start)}, and no image that can be read")
    # It has no name, and is gone when it is closed.
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        file.write(start)
        shutil.copyfileobj(stream, file)
        file.seek(0)
    except BaseException:
        file.close()
        raise
    return cast(BinaryIO, file)
