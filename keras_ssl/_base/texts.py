"""Turns the bytes of a user's file into text."""

import codecs
from pathlib import Path
from typing import NamedTuple

from keras_ssl._base import file_kinds

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# What Excel and Notepad write in Western locales. Among more, detection is often wrong.
ASSUMED = "Windows-1252"


class Text(NamedTuple):
    text: str
    # The bytes were not Unicode, and were read as `ASSUMED`. The caller must say so.
    is_assumed: bool = False


def decode(
    content: bytes, path: Path, expected: str, remedy: str, encoding: str | None = None
) -> Text:
    """`expected` completes "Expected ..." for a file of another kind, and `remedy` is a sentence
    for text in another encoding.
    """
    import chardet

    kind = file_kinds.describe(content[: file_kinds.ENOUGH_BYTES])
    # The first accent may be the last byte, which alone would pass for UTF-8 that was cut short.
    chosen = encoding or chardet.detect(
        content + b"\n\n", max_bytes=len(content) + 2, include_encodings=[*_UNICODE, ASSUMED]
    ).get("encoding")
    if chosen is None and kind == file_kinds.TEXT:
        raise ValueError(f"Cannot tell the encoding of {path}. {remedy}")
    if chosen is None or (content and kind not in (file_kinds.TEXT, file_kinds.UNKNOWN)):
        raise ValueError(f"{path} is {kind}. Expected {expected}.")
    is_assumed = encoding is None and codecs.lookup(chosen).name not in _UNICODE
    try:
        # Five bytes mean nothing in Windows-1252. Spelled out, they keep different words apart.
        text = content.decode(chosen, "backslashreplace" if is_assumed else "strict")
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(f"Line {line} of {path} is not {chosen}. {remedy}") from error
    return Text(text.removeprefix("\ufeff"), is_assumed)
