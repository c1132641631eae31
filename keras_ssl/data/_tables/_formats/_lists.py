"""Lines such as `cats/1.jpg 3`, whose cells are divided by spaces.

A name or a label may have spaces too. So there is a grid for each place at which a line may be
cut, and the files decide among them.
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES
from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats import _delimited
from keras_ssl.data._tables._formats._grid import Grid, Row, unclosed_quote

_SAMPLE = 200
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_FILE_ENDING = re.compile(r'\.[a-zA-Z]\w{1,4}"?$')
_NUMBER = re.compile(r"-?[\d.]+")

# How many of a line's words make its first cell.
_Cut = Callable[[Sequence[str]], int]


def grids(path: Path, text: str) -> list[Grid]:
    lines = itertools.islice(filter(str.strip, _delimited.lines(text)), _SAMPLE)
    sample = [_WORD.findall(line[:100_000]) for line in lines]
    if all(len(words) < 2 for words in sample):
        return []
    return [
        Grid(path, functools.partial(_rows, path, text, cut, sample), _delimited.count(text), True)
        for cut in (_after_file_ending, _after_first_word, _before_last_word)
    ]


def _after_file_ending(words: Sequence[str]) -> int:
    return next((i for i, word in enumerate(words, 1) if _FILE_ENDING.search(word)), 1)


def _after_first_word(words: Sequence[str]) -> int:
    return 1


def _before_last_word(words: Sequence[str]) -> int:
    return max(1, len(words) - 1)


def _rows(path: Path, text: str, cut: _Cut, sample: list[list[str]]) -> Iterator[Row]:
    # The first two lines may be a title and a header.
    rests = [words[cut(words) :] for words in sample[min(2, len(sample) - 1) :]]
    has_columns = _are_columns(rests, sample[:2])
    has_split = all(len(x) > 1 and x[-1].lower() in (*TRAIN_NAMES, *TEST_NAMES) for x in rests)
    for number, line in enumerate(_delimited.lines(text), 1):
        if not (found := list(_WORD.finditer(line))):
            continue
        words = [match[0] for match in found]
        starts = {0, first := cut(words), len(words)}
        if has_columns:
            starts.update(range(first, len(words)))
        elif has_split and len(words) > first:
            starts.add(len(words) - 1)
        spans = itertools.pairwise(sorted(starts))
        cells = [line[found[start].start() : found[end - 1].end()] for start, end in spans]
        if any(cell[0] == '"' and cell.count('"') == 1 for cell in cells):
            raise unclosed_quote(path, number)
        yield number, [cell[1:-1].strip() if cell[0] == cell[-1] == '"' else cell for cell in cells]


def _are_columns(rests: list[list[str]], top: list[list[str]]) -> bool:
    """Whether the words after the first cell are several cells, and not one label."""
    count = len(rests[0])
    if count < 2 or any(len(rest) != count for rest in rests):
        return False
    if any(len(x) == count + 1 and max(map(_headings.path_hint, x)) > 0 for x in top):
        return True
    return any(
        all(map(_NUMBER.fullmatch, column)) or all(map(_FILE_ENDING.search, column))
        for column in zip(*rests, strict=True)
    )
