"""The kinds of file that hold a table. Each yields rows of text."""
