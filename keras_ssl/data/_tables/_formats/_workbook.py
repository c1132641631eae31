"""The sheets of an `.xlsx` workbook."""

import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from keras_ssl.data._tables._formats._grid import LARGEST_BYTES, MOST_CELLS, Grid, Row, too_large

# Excel's own limit.
_MOST_ROWS = 2**20


def is_workbook(content: bytes) -> bool:
    # A zip archive lists its members at its end.
    return content.startswith(b"PK\3\4") and b"xl/workbook.xml" in content


def grids(path: Path, content: bytes) -> list[Grid]:
    """One for each sheet that is not hidden."""
    import openpyxl

    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).filelist)
        if size > LARGEST_BYTES:
            raise OverflowError(f"unpacks to {size >> 20:,} MiB")
        with warnings.catch_warnings():
            # They are about styles and drawings.
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )
            sheets = {x.title: _rows(x) for x in book.worksheets if x.sheet_state == "visible"}
    except OverflowError as error:
        raise too_large(path, str(error)) from None
    # The errors of zip, of XML and of openpyxl have nothing in common.
    except Exception as error:
        raise ValueError(
            f"{path} is a damaged Excel workbook. Open it, and save it again as .xlsx or as a CSV."
        ) from error
    return [Grid(path, rows.__iter__, len(rows), sheet=name) for name, rows in sheets.items()]


def _rows(sheet: Any) -> list[Row]:
    # Some programs declare a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    rows, count = [], 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if (count := count + len(values)) > MOST_CELLS or number > _MOST_ROWS:
            raise OverflowError(f"has a sheet of over {_MOST_ROWS:,} rows or {MOST_CELLS:,} cells")
        cells = list(map(_text, values))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((number, cells))
    return rows


def _text(value: object) -> str:
    """As Excel writes it to a CSV."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
