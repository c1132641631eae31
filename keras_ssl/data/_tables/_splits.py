"""Reads a table's column of splits."""

import collections
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._config import NoSuchPart
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES, Topic
from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._notes import Notes, rows

_FLAG = "--test-split NAME"


class Splits(NamedTuple):
    """Cells as they are written."""

    # Not trained on.
    held_out: Collection[str] = ()
    # Not scored on either. As in folders, only one of `val` and `test` is.
    unscored: Collection[str] = ()


def headed(headings: Sequence[str]) -> list[int]:
    plain = list(map(_headings.plain, headings))
    return [plain.index(name) for name in _headings.SPLITS if name in plain]


def are_splits(values: Iterable[str]) -> bool:
    """Whether they name a training split and a test split, and nothing else."""
    kinds = set(map(_kind, values))
    return None not in kinds and not (kinds.isdisjoint(TRAIN_NAMES) or kinds.isdisjoint(TEST_NAMES))


def _kind(value: str) -> str | None:
    """`val2017` and `PublicTest` are test splits, but `train_val` and `test tube` are unclear."""
    kinds = set(_headings.words(value)) - {"set", "split", "data", "public", "private"}
    return kinds.pop() if len(kinds) == 1 and kinds <= {*TRAIN_NAMES, *TEST_NAMES} else None


def read(
    cells: Sequence[str], labels: Sequence[str | None], config: DataConfig, path: Path, notes: Notes
) -> Splits:
    """`cells` and `labels` have an item for each row."""
    counts = collections.Counter(cells)
    values = sorted(counts)
    wanted = config.test_split and config.test_split.strip().casefold()
    if wanted == "none":
        notes.assume(Topic.SPLITS, "Every row is trained on, whatever its split.", _FLAG)
        return Splits()
    kinds = {x: _kind(x) if config.follows(Rule.NAMES) else x.lower() for x in values}
    tests = [x for name in TEST_NAMES for x in values if kinds[x] == name]
    labelled = collections.Counter(x for x, label in zip(cells, labels, strict=True) if label)
    if wanted:
        scored = [x for x in values if wanted in (x.casefold(), x.removesuffix(".0"))]
        if not scored:
            raise NoSuchPart(
                "test_split",
                f"No row of {path} has the split {config.test_split!r}. Expected one of "
                f"{_headings.listed(list(filter(None, values)))} or 'none' for --test-split.",
            )
    else:
        first = next(filter(labelled.get, tests), tests[0] if tests else None)
        scored = [x for x in tests if kinds[x] == kinds[first or ""]]
        _warn_of_unclear(counts, kinds, path, notes)
    unscored = [x for x in tests if x not in scored]
    trained = [x for x in values if x not in (*scored, *unscored)]
    uses = {"to train on": trained, "to score on": scored, "that no score uses": unscored}
    parts = [
        f"{rows(sum(counts[x] for x in each))} {use} ({_headings.listed(each)})"
        for use, each in uses.items()
        if each
    ]
    notes.assume(Topic.SPLITS, f"{path.name} has {'; '.join(parts)}.", _FLAG)
    count, names = sum(labelled[x] for x in unscored), _headings.listed(unscored)
    notes.leave_out(
        count,
        "of a second test split",
        f"The labels in {rows(count)} of {path} are not used, since {_headings.listed(scored)} is "
        f"scored on and {names} is only held out. To score on another, give --test-split.",
    )
    return Splits({*scored, *unscored}, set(unscored))


def _warn_of_unclear(
    counts: dict[str, int], kinds: dict[str, str | None], path: Path, notes: Notes
) -> None:
    unclear = [x for x, kind in kinds.items() if kind not in (*TRAIN_NAMES, *TEST_NAMES)]
    # Some tables mark only their test rows.
    if set(TRAIN_NAMES).isdisjoint(kinds.values()):
        unclear = list(filter(None, unclear))
    if unclear:
        notes.warn(
            f"In {rows(sum(counts[x] for x in unclear))} of {path} the split is "
            f"{_headings.listed(unclear)}, which names neither a training nor a test split. They "
            "are trained on. To score on one instead, give --test-split."
        )
