"""What lies among a container's images and is none: tables of their labels, and their masks."""

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Mapping, Sequence

import numpy as np

from keras_ssl._base import notes
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import NONE, DataConfig
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._images import _decoding
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._layout import _settings
from keras_ssl.data._layout._names import folded, listed, words
from keras_ssl.data._listing import TEST_NAMES, Assumption, Entry, Listing, Topic
from keras_ssl.data._tables._formats._grid import LARGEST_BYTES
from keras_ssl.data._tables._paths import IMAGE, Finder
from keras_ssl.data._tables._table import read_table

# As Roboflow and Hugging Face call them.
SIDE_TABLES = ("_classes.csv", "metadata.csv", "metadata.jsonl")
_MASK_SUFFIX = re.compile(r"[-_. ](mask|seg|segmentation|gt|labels?)(_\d+)?$", re.IGNORECASE)
# Fewer pairs may be chance. Of more, only some are opened.
_FEWEST_MASKS, _MASKS_OPENED = 3, 16


def labelled(listing: Listing, container: Container, config: DataConfig) -> Listing:
    """A container's listing, without the masks beside its images and with its tables' labels."""
    # Masks are no images, wherever the labels come from.
    if _settings.leaves_out(Rule.SIDE_FILES, config):
        listing = _without_masks(listing, container)
    if not config.follows(Rule.SIDE_FILES) or config.class_depth == 0 or config.labels is not None:
        return listing
    tables = [x.name for x in listing.entries if posixpath.basename(x.name).lower() in SIDE_TABLES]
    if not tables:
        return listing
    listing = _without(listing, set(tables))
    # A depth asks for the classes of the folders.
    found = {} if config.class_depth else _read(tables, listing, container, config)
    return _joined(listing, found, config) if found else listing


def _without(listing: Listing, names: set[str], *told: Assumption) -> Listing:
    entries = [entry for entry in listing.entries if entry.name not in names]
    return dataclasses.replace(listing, entries=entries, assumptions=[*listing.assumptions, *told])


def _read(
    tables: Sequence[str], listing: Listing, container: Container, config: DataConfig
) -> dict[str, Listing]:
    """Each table that can be read. It can name only the files under its own folder."""
    under: dict[str, list[str]] = {name[: name.rfind("/") + 1]: [] for name in tables}
    for name, *_ in listing.entries:
        for end in (0, *(match.end() for match in re.finditer("/", name))):
            under.get(name[:end], []).append(name[end:])
    # Folders that are splits outrank a column.
    has_splits = _settings.trains_on_all(config) or any(x.is_test for x in listing.entries)
    own = config.replace(test_split=NONE if has_splits else None)
    found, errors = {}, []
    for place, opener in container.openers(tables):
        path = container.root / (name := tables[place])
        folder = name[: name.rfind("/") + 1]
        names = set(under[folder])
        finder = Finder(path.parent, path.parent, names.copy, is_folder=False)
        try:
            with opener() as file:
                content = file.read(LARGEST_BYTES + 1)
            table = read_table(path, finder, own, needs_labels=False, found=content)
        except (OSError, ValueError) as error:
            if config.label_column or config.path_column:
                raise
            errors.append(f"{name} gives no labels. {error}")
            continue
        found[name] = Listing(
            [x._replace(name=folder + x.name) for x in table.entries if x.name in names],
            [x for x in table.assumptions if not (has_splits and x.topic == Topic.SPLITS)],
            groups=table.groups and {folder + x: group for x, group in table.groups.items()},
            headings=table.headings,
        )
    for message in errors[:3]:
        notes.warn(message)
    # The table that is nearest to a file comes last, and so decides.
    return dict(sorted(found.items(), key=lambda each: (each[0].count("/"), each[0])))


def _joined(listing: Listing, tables: Mapping[str, Listing], config: DataConfig) -> Listing:
    rows = [entry for table in tables.values() for entry in table.entries]
    labels = {x.name: x.label for x in rows if x.label}
    tests = {x.name: x for x in rows if x.is_test}
    classes, entries = set(labels.values()), listing.entries
    told = [x for table in tables.values() for x in table.assumptions if x.topic != Topic.CLASSES]
    replaced = {Topic.SPLITS} if tests else set()
    if labels:
        # Folders such as `images` are no classes beside those of a table.
        entries = [
            x._replace(label=labels.get(x.name, x.label if x.label in classes else None))
            for x in entries
        ]
        entries, about_splits = _one_test_split(entries, config)
        source = listed(name for name, x in tables.items() if any(y.label for y in x.entries))
        setting = "--label-column NAME, or --class-depth N"
        told += [*about_splits, _settings.of_classes(source, sorted(classes), setting)]
        replaced.add(Topic.CLASSES)
    groups = [x.groups for x in (listing, *tables.values()) if x.groups is not None]
    headings = (heading for x in (listing, *tables.values()) for heading in x.headings)
    return Listing(
        [tests.get(x.name, x)._replace(label=x.label) for x in entries],
        list(dict.fromkeys([*(x for x in listing.assumptions if x.topic not in replaced), *told])),
        () if labels else listing.classes,
        {name: group for each in groups for name, group in each.items()} if groups else None,
        list(dict.fromkeys(headings)),
    )


def _one_test_split(
    entries: Sequence[Entry], config: DataConfig
) -> tuple[Sequence[Entry], list[Assumption]]:
    """As with class folders, only the first test split that has labels keeps them."""
    order = [folded(config.test_split or "").strip("/"), *TEST_NAMES]

    @functools.cache
    def split_of(folder: str) -> str | None:
        said = {*folded(folder).split("/"), *words(folder)}
        return next((name for name in order if name and name in said), None)

    splits = [
        split_of(posixpath.dirname(x.name)) if x.is_test and x.label else None for x in entries
    ]
    if len(found := sorted(set(filter(None, splits)), key=order.index)) < 2:
        return entries, []
    pairs = zip(entries, splits, strict=True)
    finding = f"Scores come from `{found[0]}`, so the labels of {listed(found[1:])} are not used."
    kept = [x._replace(label=None, unscored=x.label) if y in found[1:] else x for x, y in pairs]
    return kept, [Assumption(Topic.SPLITS, finding, "--test-split NAME")]


def _without_masks(listing: Listing, container: Container) -> Listing:
    """A mask is `x.png` beside `x.jpg`, or `x_mask.png` beside any `x`, if it looks like one."""
    stems = {
        x.name: x.name[: end.start()] for x in listing.entries if (end := IMAGE.search(x.name))
    }
    images = set(stems.values())
    photos = {stem for name, stem in stems.items() if name.lower().endswith((".jpg", ".jpeg"))}
    kinds = collections.defaultdict(list)
    for name, stem in stems.items():
        if (suffix := _MASK_SUFFIX.search(stem)) and stem[: suffix.start()] in images:
            kinds[suffix[1].lower()].append(name)
        elif stem in photos and name.lower().endswith(".png"):
            kinds[""].append(name)
    masks: list[str] = []
    for names in (names for names in kinds.values() if len(names) >= _FEWEST_MASKS):
        sample = names[:: -(-len(names) // _MASKS_OPENED)]
        if all(_looks_like_mask(opener) for _, opener in container.openers(sample)):
            masks += names
    if not masks:
        return listing
    finding = (
        f"Left out {len(masks):,} files such as `{masks[0]}`, as masks of the images beside them."
    )
    notes.warn(f"{finding} To keep them, give --leave-out none.")
    return _without(listing, set(masks), Assumption(Topic.LEFT_OUT, finding, _settings.LEAVE_OUT))


def _looks_like_mask(opener: Opener) -> bool:
    """Whether it has only a few values, or hardly any place where they change."""
    try:
        with opener() as file:
            pixels = next(_decoding.frames(file, Preprocessing())).pixels
    except (OSError, ValueError):
        return False
    rows = pixels[:: 1 + len(pixels) // 64]
    colours = np.unique(rows.reshape(-1, rows.shape[2]), axis=0)
    is_flat = 10 * (rows[:, 1:] != rows[:, :-1]).any(axis=2).sum() < rows[..., 0].size
    return len(colours) <= 16 or (len(colours) <= 256 and bool(is_flat))
