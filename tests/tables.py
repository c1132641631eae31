"""Tables of labels, as the bytes of each format."""

import csv
import io


def table(rows, header=("path", "label"), before="", encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows] if header else rows)
    return (before + text.getvalue()).encode(encoding)


def listed(rows):
    return "".join(" ".join(row) + "\n" for row in rows).encode()


def one_hot(rows, kind=int):
    """With a header, and a column that is all zeros."""
    classes = [*sorted({label for _, label in rows}, reverse=True), "UNK"]
    return [("image", *classes), *((x, *(kind(y == c) for c in classes)) for x, y in rows)]


def workbook(*merged, **sheets):
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content)
    return content.getvalue()


def parquet(rows):
    import pyarrow.parquet

    content = io.BytesIO()
    columns = {name: cells for name, *cells in zip(*rows, strict=True)}
    pyarrow.parquet.write_table(pyarrow.table(columns), content)
    return content.getvalue()
