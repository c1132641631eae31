"""Chooses the columns of labels, splits and groups. It asks where a hint is weak."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from keras_ssl.data._config import DataConfig
from keras_ssl.data._tables import _headings, _one_hot, _splits
from keras_ssl.data._tables._body import Body

_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|nan|inf", re.IGNORECASE)


class Columns(NamedTuple):
    # Several are one-hot.
    labels: Sequence[int]
    split: int | None
    group: int | None
    # If there are no labels, the columns that may hold them.
    candidates: Sequence[int] = ()
    # Whether any of the candidates looks more like labels than like measurements or notes.
    is_likely: bool = False


def choose(body: Body, config: DataConfig, needs_labels: bool) -> Columns:
    values, headings = body.values(), body.headings
    group = None
    # The other table may have it.
    if config.group_column and _headings.places_of(config.group_column, headings):
        group = _headings.column_named(config.group_column, headings, "--group-column", body.path)
    named = _named_labels(body, config.label_column, values) if config.label_column else []
    plain = dict(enumerate(map(_headings.plain, headings)))
    free = [i for i in plain if i not in (body.path_column, *named)]
    headed = [i for name in _headings.LABELS for i in free if plain[i] == name and values[i]]
    split = next((i for i in _splits.headed(headings) if i in free), None)
    if split is None and config.data_rules > 1:
        by_cells = [i for i in free if i not in headed and _splits.are_splits(values[i])]
        split = by_cells[0] if len(by_cells) == 1 else None
    found = Columns(named, split, group)
    if named:
        return found
    if len(twins := [i for i in headed if plain[i] == plain[headed[0]]]) > 1:
        return found._replace(candidates=twins, is_likely=True)
    others = [i for i in free if i not in (split, group) and values[i]]
    paired = (
        _headings.places_of(config.positives_column, headings) if config.positives_column else []
    )
    others = [i for i in others if not _headings.is_unnamed(headings[i]) and i not in paired]
    # Numbers under some other heading may be anything, such as widths.
    worded = [i for i in others if not all(map(_NUMBER.fullmatch, values[i]))]
    # Beside a column `label` that is still to be filled in, no other is the labels.
    is_alone = len(others) == 1 and not any(plain[i] in _headings.LABELS for i in free)
    only = others if is_alone and (needs_labels or worded or not body.has_header) else []
    if labels := twins or only or _by_heading(body, others, values, config.data_rules):
        return found._replace(labels=labels)
    likely = [i for i in worded if not _headings.is_aside(headings[i])]
    likely += [i for i in others if _headings.is_label_like(headings[i])]
    return found._replace(candidates=others, is_likely=bool(likely))


def _named_labels(body: Body, name: str, values: Sequence[Counter[str]]) -> list[int]:
    """One column, or one-hot columns with commas between their headings."""
    names = [name] if _headings.places_of(name, body.headings) else name.split(",")
    places = [_headings.column_named(x, body.headings, "--label-column", body.path) for x in names]
    if body.path_column in places:
        raise ValueError(
            f"The column {body.headings[body.path_column]!r} of {body.path} holds the paths. "
            f"Expected another of {_headings.listed(body.headings, 40)} for --label-column."
        )
    others = [body.headings[i] for i in places if not _one_hot.are_flags(values[i])]
    if len(places) > 1 and others:
        raise ValueError(
            f"Expected only 0 and 1 in each of several label columns, but {body.path} has other "
            f"values under {_headings.listed(others)}. Give --label-column one heading."
        )
    return list(dict.fromkeys(places))


def _by_heading(
    body: Body, others: list[int], values: Sequence[Counter[str]], rules: int
) -> list[int]:
    plain = {i: _headings.plain(body.headings[i]) for i in others}
    hinted = [i for name in (*_headings.PERHAPS_LABELS, "y") for i in others if plain[i] == name]
    # Runs of the first release keep the column that they took.
    if rules == 1:
        return hinted[:1]
    flags = [i for i in others if _one_hot.are_flags(values[i])]
    rest = [i for i in others if i not in flags and not _headings.is_aside(body.headings[i])]
    # `target` among flags is a label, unless it is plainly one of several classes.
    is_class = len(flags) > 2 and _one_hot.add_up([values[i] for i in flags])
    if body.has_header and len(flags) > 1 and not rest and (is_class or not hinted):
        return flags
    hinted = [i for i in hinted if plain[i] != "y" or len(others) == 1]
    rivals = [i for i in others if i not in hinted and _headings.is_label_like(body.headings[i])]
    # `category_id` only numbers `category`.
    if len(hinted) == 1 and all(plain[i] in ("y", f"{plain[hinted[0]]}id") for i in rivals):
        return hinted
    return []


def question(body: Body, candidates: Sequence[int]) -> str:
    if not candidates:
        return (
            f"{body.path} has no column of labels. Expected one beside the paths, as in "
            "`cats/1.jpg,cat`."
        )
    names = _headings.listed([body.headings[i] for i in candidates], 40)
    return (
        f"Cannot tell which column of {body.path} holds the labels. Give --label-column one of "
        f"{names if body.has_header else f'the numbers {names}'}. For one-hot columns, give all of "
        "theirs, with commas between them."
    )


def described(body: Body, columns: Columns) -> str:
    def name(*places: int) -> str:
        headings = [body.headings[i] for i in places]
        if body.has_header and all(headings):
            return _headings.listed(headings)
        return "column " + ", ".join(str(i + 1) for i in places)

    parts = [f"paths from {name(body.path_column)}"]
    if columns.labels:
        parts.append(f"{'one-hot ' * (len(columns.labels) > 1)}labels from {name(*columns.labels)}")
    for what, place in (("splits", columns.split), ("groups", columns.group)):
        parts.extend([] if place is None else [f"{what} from {name(place)}"])
    sheets = f" ({_headings.listed(body.sheets)})" if body.sheets else ""
    return f"{body.path.name}{sheets} gives {'; '.join(parts)}."
