"""What zip, tar and parquet files share: each holds numbered members, and several are one set."""

import abc
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from keras_ssl.data._cache import stamp
from keras_ssl.data._containers._container import Container, Opener


class Shard(abc.ABC):
    """One file. Of each member it keeps only a few numbers, since there may be millions.

    Attributes:
        refusals: Why a member cannot be had, by its row.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.refusals = path, dict[int, str]()
        self.stamp = os.path.realpath(path), stamp(path.stat())

    @abc.abstractmethod
    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        """One for each of these rows, which rise."""

    def damaged(self, reason: object) -> ValueError:
        return ValueError(
            f"{self.path} is cut short or damaged ({str(reason).rstrip('.')}), so some of its "
            "images would be missing. Copy or download it again."
        )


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
        if reason := self._numbered[number].refusals.get(row):
            raise ValueError(reason)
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
