"""Writes CSV files whose rows are images."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from keras_ssl._base import writing


@contextlib.contextmanager
def opened(path: Path, texts: Sequence[str]) -> Iterator[TextIO]:
    # Without the mark, Excel reads other scripts as Latin letters.
    encoding = "utf-8" if all(text.isascii() for text in texts) else "utf-8-sig"
    with path.open("w", encoding=encoding, errors="surrogateescape", newline="") as file:
        yield file


def path_cell(path: str) -> str:
    """The same file, under a name that no spreadsheet takes for a formula, a number or a date."""
    is_plain = re.search(r"\.[a-zA-Z]{3,}$", path) and not writing.is_formula(path)
    return path if is_plain or Path(path).is_absolute() else f"./{path}"
