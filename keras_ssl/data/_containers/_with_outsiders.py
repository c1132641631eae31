"""A container together with files from elsewhere, which a table may name."""

import os
from collections.abc import Iterator, Sequence

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._containers._folder import Folder
from keras_ssl.data._listing import Listing


class WithOutsiders(Container):
    def __init__(self, inner: Container) -> None:
        self.root, self.is_folder = inner.root, inner.is_folder
        self._parts = {False: inner, True: Folder(inner.root)}

    def listing(self, config: DataConfig) -> Listing:
        return self._parts[False].listing(config)

    def stamp(self, name: str) -> object:
        return self._parts[_is_outside(name)].stamp(name)

    def openers(self, names: Sequence[str]) -> Iterator[tuple[int, Opener]]:
        for side, part in self._parts.items():
            places = [place for place, name in enumerate(names) if _is_outside(name) == side]
            for index, opener in part.openers([names[place] for place in places]):
                yield places[index], opener


def _is_outside(name: str) -> bool:
    return os.path.isabs(name)  # noqa: PTH117
