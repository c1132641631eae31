"""The interface of all containers."""

import abc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._listing import Listing

# Opens one file, for reading and seeking. Any thread may call it, once. It raises `OSError`
# or `ValueError` for a file that cannot be had, with a reason such as "it is encrypted".
Opener = Callable[[], BinaryIO]


class Container(abc.ABC):
    """Files under names. It is only ever read.

    Attributes:
        root: The real path of the folder or of the archive. It also names the cache.
        is_folder: Whether each name is also the path of a file under `root`.
    """

    root: Path
    is_folder = False

    @abc.abstractmethod
    def listing(self, config: DataConfig) -> Listing:
        """Its files, with the labels and the splits that it gives them."""

    @abc.abstractmethod
    def stamp(self, name: str) -> object:
        """A value whose `repr` differs between files, and changes when one does.

        It raises as an `Opener` does.
        """

    @abc.abstractmethod
    def openers(self, names: Sequence[str]) -> Iterator[tuple[int, Opener]]:
        """Each name's place in `names` with its opener, in the order that is quickest to read.

        An opener stays valid after the iterator has moved on. Only a few are held at a time.
        """
