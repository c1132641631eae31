"""The sheets of an `.xlsx` workbook."""

import io
import warnings
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from keras_ssl.data._tables._formats import _grid
from keras_ssl.data._tables._formats._grid import Grid, Row, TooLarge, cell_of, text_of

# Excel's own limit.
_MOST_ROWS = 2**20


def grids(path: Path, content: bytes) -> list[Grid]:
    """One for each sheet that is not hidden."""
    import openpyxl

    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).filelist)
        if size > _grid.LARGEST_BYTES:
            raise TooLarge(path, f"unpacks to {size >> 20:,} MiB")
        # Its warnings are about styles and drawings.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )
            sheets = {
                x.title: _rows(x, path) for x in book.worksheets if x.sheet_state == "visible"
            }
    except TooLarge:
        raise
    # The errors of zip, of XML and of openpyxl have nothing in common.
    except Exception as error:
        raise ValueError(
            f"{path} is a damaged Excel workbook. Open it, and save it again as .xlsx or as a CSV."
        ) from error
    return [Grid(path, rows.__iter__, len(rows), sheet=name) for name, rows in sheets.items()]


def _rows(sheet: Any, path: Path) -> list[Row]:
    from openpyxl.utils import range_boundaries

    rows: dict[int, list[str]] = {}
    count = 0

    def spend(cells: int, number: int) -> None:
        nonlocal count
        if (count := count + cells) > _grid.MOST_CELLS or number > _MOST_ROWS:
            limit = f"{_MOST_ROWS:,} rows or {_grid.MOST_CELLS:,} cells"
            raise TooLarge(path, f"has a sheet of over {limit}")

    # Some programs declare a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        spend(len(values), number)
        # As Excel writes them to a CSV.
        cells = [str(x).upper() if isinstance(x, bool) else text_of(x) for x in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    # openpyxl shows neither formulas nor merged cells beside values, unless it holds every cell.
    for _, node in ElementTree.iterparse(sheet._get_source()):
        is_formula = node.find("{*}f") is not None and node.get("t") != "str"
        if is_formula and not node.findtext("{*}v") and (place := node.get("r")):
            column, number, *_ = range_boundaries(place)
            _put(rows.setdefault(number, []), column, f"{_grid.UNCOMPUTED}{place}>")
        elif node.tag.endswith("}mergeCell"):
            # Only downwards, since a title that spans the columns would pass for a header.
            column, top, _, bottom = range_boundaries(node.get("ref"))
            spend((bottom - top) * column, bottom)
            for number in filter(rows.get, range(top + 1, bottom + 1)):
                _put(rows[number], column, cell_of(rows.get(top, []), column - 1))
        elif node.tag.endswith("}row"):
            node.clear()
    return sorted(rows.items())


def _put(cells: list[str], column: int, text: str) -> None:
    if text:
        cells += [""] * (column - len(cells))
        cells[column - 1] = text
