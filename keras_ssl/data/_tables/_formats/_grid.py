"""What every format yields."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# Of a file, and of what a compressed one unpacks to.
LARGEST_BYTES = 2**28
MOST_CELLS, MOST_COLUMNS = 10**8, 2**15
# Begins the text of a workbook's cell whose value is not known.
UNCOMPUTED = "<a formula without a stored value in "

# Its number in the file, from 1, and its cells without the spaces around them.
Row = tuple[int, list[str]]


class NotATable(ValueError):
    """The file is of another kind, such as a PDF or a video."""


class TooLarge(ValueError):
    def __init__(self, path: Path, size: str) -> None:
        super().__init__(
            f"{path} {size}, which is more than a table of paths may have. Save only the rows and "
            "columns that are needed."
        )


class Grid(NamedTuple):
    """A sheet, or one way of dividing a file into cells.

    Attributes:
        rows: Yields those that are not empty, anew at each call, so that they are never all held.
        most_rows: No fewer than there are.
        is_text: Whether a stray delimiter or quote can shift or swallow cells.
        has_header: Whether the first row is known to hold the headings.
    """

    path: Path
    rows: Callable[[], Iterator[Row]]
    most_rows: int
    is_text: bool = False
    has_header: bool = False
    sheet: str | None = None

    def place(self, number: int) -> str:
        unit = "line" if self.is_text else "row"
        return f"{unit} {number}" + (f" of the sheet {self.sheet!r}" if self.sheet else "")

    def limited(self) -> Iterator[Row]:
        for row in self.rows():
            if len(row[1]) > MOST_COLUMNS:
                raise TooLarge(self.path, f"has over {MOST_COLUMNS:,} columns")
            yield row


def cell_of(cells: Sequence[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def text_of(value: object) -> str:
    """A cell of a format that has types."""
    if isinstance(value, list):
        return ";".join(filter(None, map(text_of, value)))
    # Hugging Face describes an image so, and Label Studio several labels.
    if isinstance(value, dict):
        return text_of(value.get("path") or value.get("choices"))
    # Older writers do not mark text as such.
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip() if len(value) < 4096 else ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value).strip()


def unclosed_quote(path: Path, line: int) -> ValueError:
    return ValueError(
        f'Line {line} of {path} opens a quote (") that is not closed where its cell ends, so '
        "later rows would be lost. Close the quote, or remove it."
    )
