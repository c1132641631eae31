"""Writes CSV files whose rows are images."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from keras_ssl._base import writing


def opened(path: Path, encoding: str = "utf-8") -> TextIO:
    return path.open("w", encoding=encoding, errors="surrogateescape", newline="")


def path_cell(path: str) -> str:
    """The same file, under a name that no spreadsheet takes for a formula, a number or a date."""
    is_plain = re.search(r"(?s)^\S.*\.[a-zA-Z]{3,}$", path) and not writing.is_formula(path)
    return path if is_plain or Path(path).is_absolute() else f"./{path}"


def line(cells: Sequence[Any]) -> str:
    """Text is always in quotes, since some spreadsheets split at semicolons."""
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return text.getvalue()
