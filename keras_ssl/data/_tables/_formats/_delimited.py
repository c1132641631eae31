"""Text whose cells are divided by commas, semicolons, tabs or bars."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from keras_ssl.data._tables._formats._grid import Grid, Row, unclosed_quote

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def grids(path: Path, text: str) -> list[Grid]:
    return [
        Grid(path, functools.partial(_rows, path, text, delimiter), count(text), is_text=True)
        for delimiter in ",;\t|"
        # A plain list of paths has no delimiter.
        if delimiter == "," or delimiter in text
    ]


def lines(text: str) -> Iterator[str]:
    """`io.StringIO` would copy the text, at four bytes a letter."""
    return (match[0] for match in _LINE.finditer(text))


def count(text: str) -> int:
    return 1 + max(text.count("\n"), text.count("\r"))


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    record: list[str] = []

    def noted() -> Iterator[str]:
        # With one line more, a quote that is left open in the last one spans lines too.
        for line in itertools.chain(lines(text), ["\n"]):
            record.append(line)
            yield line

    read = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in read(noted()):
            # Within one line, loose quoting loses nothing.
            if len(record) > 1:
                list(read(record, strict=True))
                # Such a cell may be rows that were swallowed, which its line ends show.
                cells = [x.strip(" " if delimiter in x else None) for x in cells]
            else:
                cells = [cell.strip() for cell in cells]
            if any(cells):
                yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        if len(record) > 1:
            raise unclosed_quote(path, number) from error
        raise ValueError(f"Line {number} of {path} is too long for a row of a table.") from error
