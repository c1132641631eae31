"""Zip and tar archives, one or several, as the folder that they would unpack into."""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers import _columns, _folder
from keras_ssl.data._containers._packed import Archive, Packed
from keras_ssl.data._containers._webdataset import Samples
from keras_ssl.data._images._decoding import has_image_ending
from keras_ssl.data._layout import _entries, _shards
from keras_ssl.data._layout._names import in_order, is_ordinary, is_run, listed
from keras_ssl.data._listing import Listing

# A drive, as in an absolute name from Windows.
_DRIVE = re.compile(r"^[A-Za-z]:/")


class Archives(Packed[Archive]):
    def listing(self, config: DataConfig) -> Listing:
        samples = Samples(config, self.root)
        inside, rows = {}, []
        for file, archive in self.shards.items():
            inside[file], own_rows = _images(archive, samples)
            rows.append(own_rows)
        names = _distinct(inside)
        self.remember(names, rows)
        folders = _shards.placed({x: _entries.folders_of(inside[x]) for x in inside}, config)
        found = _entries.listing(names, folders, config, samples.labels())
        groups = samples.column(config.group_column)
        return dataclasses.replace(
            found,
            entries=sorted(found.entries, key=lambda entry: in_order(entry.name)),
            assumptions=[*found.assumptions, *samples.assumptions],
            groups=None if groups is None else _columns.groups(names, groups),
            headings=list(samples.headings),
        )


def plain_name(name: str) -> str:
    """Relative and with forward slashes, so that it is never taken for a path on the disk."""
    parts = _DRIVE.sub("", name.replace("\\", "/")).split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def _images(archive: Archive, samples: Samples) -> tuple[list[str], list[int]]:
    """The names and the rows of the members that may be images."""
    found: dict[str, int] = {}
    repeats = []
    may_be_samples = False
    for row, (written, read) in enumerate(archive.members()):
        name = plain_name(written)
        if name.count("/") > _folder.MOST_LEVELS:
            raise _folder.too_deep(archive.path)
        if name and all(map(is_ordinary, name.split("/"))):
            if found.setdefault(name, row) != row:
                repeats.append((name, row))
            if read is not None:
                may_be_samples = True
                samples.see(name, read)
    if runs := _runs(found):
        found = {name: row for name, row in found.items() if not name.startswith(runs)}
    _add_repeats(found, [each for each in repeats if each[0] in found], archive, samples)
    names, rows = list(found), list(found.values())
    places = samples.images(names, may_be_samples)
    return [names[place] for place in places], [rows[place] for place in places]


def _runs(names: Mapping[str, int]) -> tuple[str, ...]:
    files = collections.defaultdict(list)
    for name in names:
        if name.endswith((".toml", ".json")) and "/" in name:
            files[posixpath.dirname(name)].append(posixpath.basename(name))
    return tuple(f"{folder}/" for folder in files if is_run(files[folder]))


def _add_repeats(
    found: dict[str, int], repeats: Sequence[tuple[str, int]], archive: Archive, samples: Samples
) -> None:
    """A member that repeats a name with other content gets a name of its own."""
    if not repeats:
        return
    content = _hashes(archive, {row for name, later in repeats for row in (found[name], later)})
    versions = {name: {content[found[name]]} for name, _ in repeats}
    for name, row in repeats:
        if content[row] not in versions[name]:
            versions[name].add(content[row])
            found[next(x for x in _variants(name, len(versions[name])) if x not in found)] = row
    if not (differing := [name for name, each in versions.items() if len(each) > 1]):
        return
    problem = f"{archive.path} holds different files under one name: {listed(differing)}."
    if samples.has_cells:
        raise ValueError(f"{problem} Their labels cannot be told apart. Give each sample one key.")
    example = posixpath.basename(next(_variants(differing[0], 2)))
    warnings.warn(f"{problem} All are kept, under names such as `{example}`.", stacklevel=2)


def _variants(name: str, first: int) -> Iterator[str]:
    stem, ending = posixpath.splitext(name)
    return (f"{stem} ({number}){ending}" for number in itertools.count(first))


def _hashes(archive: Archive, rows: set[int]) -> dict[int, object]:
    """A member that cannot be read equals no other."""
    found: dict[int, object] = {row: row for row in rows}
    for row, opener in zip(sorted(rows), archive.openers(sorted(rows)), strict=True):
        with contextlib.suppress(ValueError), opener() as file:
            found[row] = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
    return found


def _distinct(inside: Mapping[str, list[str]]) -> list[str]:
    """If shards reuse the names of their images, every name begins with its shard's."""
    counts = collections.Counter(itertools.chain(*inside.values()))
    shared = {name for name, count in counts.items() if count > 1}
    # A README in each shard is no reason to rename the images.
    is_general = any(map(has_image_ending, shared)) or any(
        f"{file}/{name}" in counts for file, names in inside.items() for name in shared & set(names)
    )
    return [
        f"{file}/{name}" if is_general or name in shared else name
        for file, names in inside.items()
        for name in names
    ]
