"""Tables, whose columns give files their labels, splits and groups.

`_formats/` yields rows of text. `_layout.py` finds the header and the paths among them,
`_columns.py` chooses the other columns, and `_table.py` makes a `Listing` of the rows.
"""
