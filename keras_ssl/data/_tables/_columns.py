"""Chooses the columns of labels, splits and groups. It asks where a hint is weak."""

from collections.abc import Sequence
from typing import NamedTuple

from keras_ssl._base.settings import NONE, DataConfig
from keras_ssl.data._listing import GROUP_HEADING
from keras_ssl.data._tables import _cells, _headings
from keras_ssl.data._tables._headings import column_named, is_label_like, listed, places_of
from keras_ssl.data._tables._layout import Table

# What Label Studio adds to each row of an export.
_BOOKKEEPING = {"annotation_id", "annotator", "created_at", "id", "lead_time", "updated_at"}


class Columns(NamedTuple):
    # Several are one-hot.
    labels: Sequence[int]
    split: int | None
    group: int | None
    # What to ask the user, if labels are needed or likely and their column is unclear.
    question: str | None = None


def choose(table: Table, config: DataConfig, needs_labels: bool, is_given: bool) -> Columns:
    """Unless the user has given the table, only a heading can make a column the labels."""
    values, headings, group = table.values, table.headings, None
    # The other table may have it.
    if config.group_column not in (None, NONE) and places_of(config.group_column, headings):
        group = column_named(config.group_column, headings, "--group-column", table.path)
    elif config.group_column != NONE and GROUP_HEADING in headings:
        group = headings.index(GROUP_HEADING)
    named = _named_labels(table, config.label_column) if config.label_column else []
    taken: set[int | None] = {table.path_column, *named}
    plain = {i: _headings.plain(x) for i, x in enumerate(headings) if i not in taken}
    headed = [i for name in _headings.LABELS for i in plain if plain[i] == name and values[i]]
    by_cells = [i for i in plain.keys() - headed if _headings.are_splits(values[i])]
    splits = [i for i in _headings.of_splits(headings) if i in plain]
    split = splits[0] if splits else by_cells[0] if len(by_cells) == 1 else None
    twins = [i for i in headed if plain[i] == plain[headed[0]]]
    if named or len(twins) == 1:
        return Columns(named or twins, split, group)
    taken = {split, group, *places_of(config.positives_column, headings)}
    if is_export := _BOOKKEEPING.issubset(headings):
        taken.update(i for i in plain if headings[i] in _BOOKKEEPING)
    others = twins or [
        i for i in plain if i not in taken and values[i] and not _headings.is_unnamed(headings[i])
    ]
    # Numbers under some other heading may be anything, such as widths.
    worded = [i for i in others if not all(map(_cells.NUMBER.fullmatch, values[i]))]
    hinted = [i for i in others if is_label_like(headings[i])]
    is_likely = hinted or (is_given and not all(_headings.is_aside(headings[i]) for i in worded))
    is_fit = (needs_labels or worded or is_export or not table.has_header) if is_given else hinted
    flags = {i for i in others if _cells.are_flags(values[i])}
    perhaps = [i for i in others if plain[i] in _headings.PERHAPS_LABELS]
    # Beside a column `label` that is still to be filled in, no other is the labels.
    if len(others) == 1 and is_fit and set(_headings.LABELS).isdisjoint(plain.values()):
        return Columns(others, split, group)
    if len(flags) > 1 and all(i in flags or _headings.is_aside(headings[i]) for i in others):
        if table.has_header and not (perhaps or twins):
            return Columns(sorted(flags), split, group)
    elif len(perhaps) == 1 and hinted == perhaps:
        return Columns(perhaps, split, group)
    question = _question(table, others) if needs_labels or is_likely or twins else None
    return Columns((), split, group, question)


def _named_labels(table: Table, name: str) -> list[int]:
    """One column, or one-hot columns with commas between their headings."""
    names = [name] if places_of(name, table.headings) else name.split(",")
    places = [column_named(x, table.headings, "--label-column", table.path) for x in names]
    if table.path_column in places:
        raise ValueError(
            f"The column {table.headings[table.path_column]!r} of {table.path} holds the paths. "
            f"Expected another of {listed(table.headings, 40)} for --label-column."
        )
    others = [table.headings[i] for i in places if not _cells.are_flags(table.values[i])]
    if len(places) > 1 and others:
        raise ValueError(
            f"Expected only 0 and 1 in each of several label columns, but {table.path} has other "
            f"values under {listed(others)}. Give --label-column one heading."
        )
    return list(dict.fromkeys(places))


def _question(table: Table, candidates: Sequence[int]) -> str:
    if not candidates:
        return (
            f"{table.path} has no column of labels. Expected one beside the paths, as in "
            "`cats/1.jpg,cat`."
        )
    names = "the numbers " * (not table.has_header) + listed(
        [table.headings[i] for i in candidates], 40
    )
    return (
        f"Cannot tell which column of {table.path} holds the labels. Give --label-column one of "
        f"{names}. For one-hot columns, give all of theirs, with commas between them."
    )


def described(table: Table, columns: Columns) -> str:
    def name(*places: int) -> str:
        headings = [table.headings[i] for i in places]
        if table.has_header and all(headings):
            return listed(headings)
        return "column " + ", ".join(str(i + 1) for i in places)

    parts = [f"paths from {name(table.path_column)}"]
    if columns.labels:
        parts.append(f"{'one-hot ' * (len(columns.labels) > 1)}labels from {name(*columns.labels)}")
    for what, place in (("splits", columns.split), ("groups", columns.group)):
        parts.extend([] if place is None else [f"{what} from {name(place)}"])
    sheets = f" ({listed(table.sheets)})" if table.sheets else ""
    return f"{table.path.name}{sheets} gives {'; '.join(parts)}."
