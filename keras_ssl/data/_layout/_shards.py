"""What the names of shards, such as `train-0001.tar`, add to the folders inside them."""

import collections
import re
from collections.abc import Mapping, Sequence

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _masks, _settings, _split_folders
from keras_ssl.data._layout._names import SPLIT_WORDS, TRAIN_WORDS, UNLABELLED, folded, words
from keras_ssl.data._layout._tree import Folder
from keras_ssl.data._listing import TEST_NAMES

_ENDING = re.compile(r"(\.tar)?\.\w+$", re.IGNORECASE)
# Hugging Face may put a hash after the numbers.
_NUMBER = re.compile(r"(?<=\D)[-_. ]\d+(-of-\d+(-[0-9a-f]+)?)?$")


def placed(inside: Mapping[str, Sequence[Folder]], config: DataConfig) -> list[Folder]:
    """The folder of each member, from each shard's path and the folders of its members."""
    parents = {file: tuple(file.split("/")[:-1]) for file in inside}
    added = _added(inside, parents, config) if len(inside) > 1 else {}
    found = []
    for file, folders in inside.items():
        start = (*parents[file], *filter(None, [added.get(file)]))
        whole = {folder: (*start, *folder) for folder in set(folders)}
        found += [whole[folder] for folder in folders]
    return found


def _added(
    inside: Mapping[str, Sequence[Folder]], parents: Mapping[str, Folder], config: DataConfig
) -> dict[str, str]:
    """The shards that stand for a folder, with its name. Others are only parts of one tree."""
    stems = {file: _ENDING.sub("", file.rpartition("/")[2]) for file in inside}
    series = {file: _NUMBER.sub("", stem) for file, stem in stems.items()}

    def called(names: Sequence[str]) -> dict[str, str]:
        return {
            file: name
            for file in inside
            for name in names
            if folded(name) in map(folded, (file.rpartition("/")[2], stems[file], series[file]))
        }

    tree = collections.Counter(parents[file] + x for file in inside for x in inside[file])
    tested = called([config.test_split or ""])
    is_flat = not any(tree)
    if is_flat and config.class_depth and not _splits(series, tested):
        found = stems
    elif _split_folders.find(tree, DataConfig()).tests:
        found = {}
    elif any(map(_masks.is_mask, series.values())):
        found = series
    else:
        found = _splits(series, tested)
    unlabelled = {file: x for file in inside for x in words(stems[file]) if x in UNLABELLED}
    return found | unlabelled | called(_settings.to_leave_out(config))


def _splits(series: Mapping[str, str], tested: Mapping[str, str]) -> dict[str, str]:
    """Nothing, unless some shards are for testing and some are not."""
    said = {
        file: next((word for word in words(name) if word in SPLIT_WORDS), name)
        for file, name in series.items()
    }
    tests = {file: name for file, name in said.items() if name in TEST_NAMES} | dict(tested)
    if not tests or (len(tests) == len(series) and not tested):
        return {}
    has_train = any(name in TRAIN_WORDS for name in said.values())
    return (said if has_train else dict.fromkeys(series, "train")) | tests
