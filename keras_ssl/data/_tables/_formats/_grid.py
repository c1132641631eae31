"""What every format yields."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

# Of a file, and of what a compressed one unpacks to.
LARGEST_BYTES = 2**28
MOST_CELLS = 10**8

# Its number in the file, from 1, and its cells without the spaces around them.
Row = tuple[int, list[str]]


@dataclasses.dataclass(frozen=True)
class Grid:
    """A sheet, or one way of dividing a text into cells.

    Attributes:
        rows: Yields those that are not empty, anew at each call.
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


def unclosed_quote(path: Path, line: int) -> ValueError:
    return ValueError(
        f'Line {line} of {path} opens a quote (") that is not closed where its cell ends, so '
        "later rows would be lost. Close the quote, or remove it."
    )


def too_large(path: Path, size: str) -> ValueError:
    return ValueError(
        f"{path} {size}, which is more than a table of paths may have. Save only the rows and "
        "columns that are needed."
    )
