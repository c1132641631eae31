"""Chooses among the splits of a source that names them itself, as arrays and TFDS do."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _settings
from keras_ssl.data._layout._names import UNLABELLED, folded
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES, Assumption


class Choice(NamedTuple):
    trained: list[str]
    tested: str | None
    assumption: Assumption


def choose(names: Sequence[str], has_labels: Callable[[str], bool], config: DataConfig) -> Choice:
    """Of several test splits it takes the first with labels, since some sets withhold them."""
    knows_all = config.follows(Rule.NAMES)
    trained = [x for x in (*TRAIN_NAMES, *(UNLABELLED if knows_all else ())) if x in names]
    tests = [x for x in (TEST_NAMES if knows_all else ("test", "validation")) if x in names]
    if config.test_split is None:
        tested = next(filter(has_labels, tests), None)
    elif _settings.trains_on_all(config):
        trained, tested = [*trained, *tests], None
    else:
        tested = next((x for x in names if folded(x) == folded(config.test_split)), None)
        if tested is None:
            raise _settings.no_such_split(config.test_split, [x for x in names if x not in trained])
        if not (trained := [x for x in trained if x != tested]):
            raise _settings.nothing_to_train_on(tested)
    unused = [x for x in names if x not in (*trained, tested)]
    return Choice(trained, tested, _settings.of_splits(trained, [tested] if tested else [], unused))


def joined_labels(parts: Sequence[tuple[np.ndarray | None, int]]) -> np.ndarray | None:
    """From each split's labels, if it has any, and its number of images."""
    if all(labels is None for labels, _ in parts):
        return None
    return np.concatenate([np.full(count, -1, "int32") if y is None else y for y, count in parts])
