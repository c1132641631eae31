"""Text whose cells are divided by commas, semicolons, tabs, bars or spaces.

There is a grid for each way to divide it, and the files decide among them. `csv.Sniffer` is misled
by titles, and by names and labels that have spaces.
"""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES
from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats._grid import Grid, Row, unclosed_quote

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_FILE = re.compile(r'.*\.[a-zA-Z]\w{1,4}"?')
_NUMBER = re.compile(r"-?[\d.]+")

# How many of a line's words make its first cell.
_Cut = Callable[[Sequence[str]], int]
_CUTS: list[_Cut] = [
    lambda words: next((i for i, word in enumerate(words, 1) if _FILE.fullmatch(word)), 1),
    lambda words: 1,
    lambda words: max(1, len(words) - 1),
]


def grids(path: Path, text: str) -> list[Grid]:
    # A plain list of paths has no delimiter.
    ways = [functools.partial(_delimited, path, text, x) for x in ",;\t|" if x == "," or x in text]
    top = itertools.islice(filter(str.strip, _lines(text)), 200)
    sample = [_WORD.findall(line[:100_000]) for line in top]
    if any(len(words) > 1 for words in sample):
        ways += [functools.partial(_spaced, path, text, cut, sample) for cut in _CUTS]
    count = 1 + max(text.count("\n"), text.count("\r"))
    return [Grid(path, rows, count, is_text=True) for rows in ways]


def _lines(text: str) -> Iterator[str]:
    """`io.StringIO` would copy the text, at four bytes a letter."""
    return (match[0] for match in _LINE.finditer(text))


def _delimited(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    record: list[str] = []

    def noted() -> Iterator[str]:
        # With one line more, a quote that is left open in the last one spans lines too.
        for line in itertools.chain(_lines(text), ["\n"]):
            record.append(line)
            yield line

    read = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in read(noted()):
            # Within one line, loose quoting loses nothing.
            if len(record) > 1:
                list(read(record, strict=True))
            # A cell may be rows that were swallowed, which its line ends show.
            cells = [x.strip(" " if len(record) > 1 and delimiter in x else None) for x in cells]
            if any(cells):
                yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        if len(record) > 1:
            raise unclosed_quote(path, number) from error
        raise ValueError(f"Line {number} of {path} is too long for a row of a table.") from error


def _spaced(path: Path, text: str, cut: _Cut, sample: list[list[str]]) -> Iterator[Row]:
    # The first two lines may be a title and a header.
    rests = [words[cut(words) :] for words in sample[min(2, len(sample) - 1) :]]
    has_columns = _are_columns(rests, sample[:2])
    has_split = all(len(x) > 1 and x[-1].lower() in (*TRAIN_NAMES, *TEST_NAMES) for x in rests)
    for number, line in enumerate(_lines(text), 1):
        if not (found := list(_WORD.finditer(line))):
            continue
        first, end = cut([match[0] for match in found]), len(found)
        later = range(first, end) if has_columns else [max(first, end - has_split)]
        spans = itertools.pairwise(sorted({0, first, *later, end}))
        cells = [line[found[a].start() : found[b - 1].end()] for a, b in spans]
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
    columns = zip(*rests, strict=True)
    return any(all(map(kind.fullmatch, x)) for x in columns for kind in (_NUMBER, _FILE))
