"""Turns the bytes of a user's file into text."""

import itertools
import re
from pathlib import Path

from keras_ssl._base import file_kinds

# What Excel and Notepad write in Western locales.
ASSUMED = "Windows-1252"
_FOREIGN_WORD = re.compile(rb"(?<![@-\xff])[@-\x7f]*[\x80-\xff][@-\xff]*")


def decode(
    content: bytes,
    path: Path,
    expected: str,
    remedy: str,
    encoding: str | None = None,
    fallback: str | None = None,
) -> tuple[str, str | None]:
    """The text, and its encoding if that was guessed, which the caller must say.

    `fallback` is the encoding of what is not Unicode. `expected` completes "Expected ..." for a
    file of another kind, and `remedy` is a sentence for text in another encoding.
    """
    kind = file_kinds.describe(content[: file_kinds.ENOUGH_BYTES])
    is_text = not content or kind in (file_kinds.TEXT, file_kinds.UNKNOWN)
    found = ([encoding] if encoding else _plausible(content)) if is_text else []
    if not found and kind != file_kinds.TEXT:
        raise ValueError(f"{path} is {kind}. Expected {expected}.")
    guessed = None
    if encoding or (found and found[0].lower().startswith(("ascii", "utf-"))):
        chosen = found[0]
    elif fallback:
        chosen = fallback
    elif len(found) == 1:
        chosen = guessed = found[0]
    else:
        perhaps = f" It may be {' or '.join(found[:4])}." if found else ""
        raise ValueError(f"Cannot tell the encoding of {path}.{perhaps} {remedy}")
    try:
        # Five bytes mean nothing in Windows-1252. Spelled out, they keep different words apart.
        text = content.decode(chosen, "backslashreplace" if chosen == ASSUMED else "strict")
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(f"Line {line} of {path} is not {chosen}. {remedy}") from error
    return text.removeprefix("\ufeff"), guessed


def _plausible(content: bytes) -> list[str]:
    """An encoding for each reading that is nearly as likely as the best."""
    import chardet

    if content.isascii() and b"\0" not in content:
        return ["utf-8"]
    # Thousands of English paths would drown the few words that tell.
    words = dict.fromkeys(x[0] for x in itertools.islice(_FOREIGN_WORD.finditer(content), 10**5))
    sample = content[:100_000] if b"\0" in content else b" ".join(words) + b"\n"
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect_all(
        sample, ignore_threshold=True, encoding_era=era, prefer_superset=True
    )
    readings: dict[str, str] = {}
    for each in found:
        if (name := each["encoding"]) and 3 * each["confidence"] >= found[0]["confidence"]:
            readings.setdefault(sample.decode(name, "replace"), name)
    # Turkish differs from Western text only in what would be Icelandic letters.
    is_western = (text := sample.decode(ASSUMED, "replace")) in readings
    return [ASSUMED] if is_western and not re.search("(?i)[ðþý]", text) else [*readings.values()]
