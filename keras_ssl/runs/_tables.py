"""Writes CSV files whose rows are images."""

import re
from pathlib import Path
from typing import TextIO

from keras_ssl._base import writing


def opened(path: Path, encoding: str = "utf-8") -> TextIO:
    return path.open("w", encoding=encoding, errors="surrogateescape", newline="")


def path_cell(path: str) -> str:
    """The same file, under a name that no spreadsheet takes for a formula, a number or a date."""
    is_plain = re.search(r"\.[a-zA-Z]{3,}$", path) and not writing.is_formula(path)
    return path if is_plain or Path(path).is_absolute() else f"./{path}"
