"""A zip or tar archive, as the folder that it would unpack into or as WebDataset's samples.

In a sample, `key.cls` or `key.json` describes `key.jpg`.
"""

import abc
import collections
import io
import itertools
import json
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, BinaryIO, cast

from keras_ssl._base import file_kinds, notes
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers import _columns, _folder
from keras_ssl.data._containers._container import Opener
from keras_ssl.data._containers._packed import Members, Shard, plain_name
from keras_ssl.data._images._decoders import _decoder
from keras_ssl.data._images._decoding import begins_as_image, has_image_ending
from keras_ssl.data._layout._leaving_out import is_mask
from keras_ssl.data._layout._names import folders_of, is_ordinary, is_run

# What the standard library raises for a stream that is damaged.
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
NOT_A_FILE = "it is a link or a device, and not an ordinary file"

_MOST_IN_MEMORY, _MOST_HEADINGS = 2**24, 200
# A field is an ending, which one word may precede as in `1.seg.png`. `cat.0` is a key.
_KEY_AND_FIELD = re.compile(r"(.*?[^/])\.((?:[A-Za-z_]+\.)?\w+)", re.DOTALL)

# Gives a small file's content, until the next one is listed.
Reader = Callable[[], bytes]


class Archive(Shard):
    @abc.abstractmethod
    def files(self) -> Iterator[tuple[str, Reader | None]]:
        """The name of each row, as it is written. Only the files of samples have readers."""

    def members(self, config: DataConfig) -> Members:
        rows: dict[str, int] = {}
        samples = _Samples(config)
        for row, (written, read) in enumerate(self.files()):
            name = plain_name(written)
            if name.count("/") > _folder.MOST_LEVELS:
                raise _folder.too_deep(self.path)
            if not name or not all(map(is_ordinary, name.split("/"))):
                continue
            if rows.setdefault(name, row) != row:
                raise ValueError(
                    f"{self.path} holds several files under the name `{name}`. Pack it again with "
                    "one name for each, or unpack it and give the folder."
                )
            if read:
                samples.see(name, read)
        folders = (name[: name.rfind("/") + 1] for name in rows if name.endswith("/config.toml"))
        runs = tuple(x for x in folders if is_run(rows, x))
        names = [name for name in rows if not name.startswith(runs)]
        names, columns = samples.images(names, self.path)
        return Members(names, [rows[x] for x in names], folders_of(names), columns, {})

    @staticmethod
    def distinct(inside: Mapping[str, Sequence[str]]) -> list[str]:
        """If shards reuse the names of their images, every name begins with its shard's."""
        counts = collections.Counter(itertools.chain(*inside.values()))
        shared = {name for name, count in counts.items() if count > 1}
        pairs = [(file, name) for file, names in inside.items() for name in names]
        # A README in each shard is no reason to rename the images.
        is_general = any(
            has_image_ending(x) or f"{y}/{x}" in counts for y, x in pairs if x in shared
        )
        return [f"{file}/{name}" if is_general or name in shared else name for file, name in pairs]


class _Samples:
    """It is shown each small file of an archive, and then picks the images."""

    def __init__(self, config: DataConfig) -> None:
        self._config, self._unread = config, list[str]()
        # The cell of each key under each heading, or `None` for a heading that does not matter.
        self._cells: dict[str, dict[str, str] | None] = {}
        self._has_seen = False

    def see(self, name: str, read: Reader) -> None:
        self._has_seen, (key, field) = True, _split(name)
        if field.endswith("json"):
            content = read()
            try:
                record = json.loads(content)
            except (ValueError, RecursionError):
                record = None
                self._unread.append(name)
            for heading in record if isinstance(record, dict) else ():
                if (cells := self._column(heading)) is not None:
                    cells[key] = _columns.cell(record[heading])
        elif field and not has_image_ending(name) and (cells := self._column(field)) is not None:
            cells[key] = _columns.cell(read())

    def _column(self, heading: str) -> dict[str, str] | None:
        if heading not in self._cells:
            if _columns.matters(heading, self._config):
                self._cells[heading] = {}
            elif len(self._cells) < _MOST_HEADINGS:
                self._cells[heading] = None
        return self._cells.get(heading)

    def images(self, names: list[str], subject: object) -> tuple[list[str], dict[str, list[str]]]:
        """With their columns. If these are no samples but the files of a folder, all stay."""
        if not self._has_seen:
            return names, {}
        parts = {name: _split(name) for name in names}
        counts = collections.Counter(parts[x][0] for x in names if has_image_ending(x))
        # An array is a sample's image only if it has no picture.
        arrays = {x for x, (key, y) in parts.items() if y.endswith("npy") and key not in counts}
        images = {x: parts[x] for x in names if x in arrays or has_image_ending(x)}
        keys = {key for key, _ in images.values()}
        sidecars = {x for x in parts.keys() - images.keys() if parts[x][0] in keys}
        masked = {key for key, field in images.values() if counts[key] > 1 and is_mask(field)}
        is_labelled = any(not keys.isdisjoint(cells or ()) for cells in self._cells.values())
        if not is_labelled and 2 * len(masked | {parts[x][0] for x in sidecars}) <= len(keys):
            return names, {}
        if self._unread:
            count, first = len(self._unread), self._unread[0]
            notes.warn(f"Ignored {count} files that are not JSON, such as {first}.")
        has_several = 2 * sum(count > 1 for count in counts.values()) > len(keys)
        if has_several or (self._config.path_column and not self._config.labels):
            fields = sorted({field for _, field in images.values()})
            chosen = _columns.image_column(fields, self._config, subject)
            sidecars |= {name for name, (_, field) in images.items() if field != chosen}
            self._cells[chosen] = None
        kept = [name for name in names if name not in sidecars]
        return kept, {
            heading: [cells.get(parts[name][0], "") for name in kept] if cells else []
            for heading, cells in self._cells.items()
        }


def _split(name: str) -> tuple[str, str]:
    found = _KEY_AND_FIELD.fullmatch(name)
    return (found[1], found[2].lower()) if found else (name, "")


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
    if not begins_as_image(start):
        raise ValueError(f"it is {file_kinds.describe(start)}, and no image that can be read")
    # It has no name, and is gone when it is closed or dropped.
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(start)
    shutil.copyfileobj(stream, file)
    file.seek(0)
    return cast(BinaryIO, file)
