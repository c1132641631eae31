"""Names the kind of a file, for the message that refuses it."""

import re
from pathlib import Path

import filetype

# Of a file's start. Office documents need this much to be told from other zip archives.
ENOUGH_BYTES = 8192
TEXT = "a text file"
ZIP = "a zip archive"
UNKNOWN = "a binary file of an unknown kind"

# By a pattern of the first bytes: text, and what users meet that `filetype` lacks. Text goes first,
# since a heading such as "BMI" begins as a bitmap does.
_SIGNATURES = {
    rb"\Z": "an empty file",
    rb"%PDF-": "a PDF document",
    rb"version https://git-lfs": "a Git LFS pointer, whose content `git lfs pull` fetches",
    rb"(?i)\s*<(!doctype html|html)": "a web page",
    rb"(?i)\s*(<\?xml.*)?<svg": "an SVG drawing",
    # Without control codes, or with the byte order mark of UTF-16.
    rb"[^\0-\x08\x0e-\x19\x1c-\x1f]+\Z|\xff\xfe|\xfe\xff": TEXT,
    rb"PAR1": "a parquet file",
    rb"ARROW1|\xff{4}..\0\0\x10\0\0\0": "an Arrow file",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05][\x95\x8ac(\]}]": "a Python pickle",
    rb".{344}n[+i]1\0|.{4}n[+i]2\0": "a NIfTI volume",
    rb'.{4}\0{4}\{"': "a safetensors file",
    rb"(?!\x1f\x8b).{4}\0{4}.{4}\n": "a TFRecord file",
    rb"\xd0\xcf\x11\xe0": "an Office document of the older, binary kind",
}
# By the ending that `filetype` gives, where that would not say it well.
_NAMES = {
    "7z": "a 7z archive",
    "dcm": "a DICOM file",
    "gz": "a file compressed with gzip",
    "jpg": "a JPEG image",
    "jpx": "a JPEG 2000 image",
    "rar": "a RAR archive",
    "tar": "a tar archive",
    "tif": "a TIFF image",
    "xlsx": "an Excel workbook",
    "zip": ZIP,
}


def describe(start: bytes) -> str:
    """Such as "a PDF document", from the first `ENOUGH_BYTES` of a file."""
    for signature, name in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return name
    if (kind := filetype.guess(start)) is None:
        return UNKNOWN
    media, ending = kind.mime.partition("/")[0], kind.extension.upper()
    article, noun = "an" if ending[0] in "AEIOX" else "a", "image" if media == "image" else "file"
    return (
        "a video" if media == "video" else _NAMES.get(kind.extension, f"{article} {ending} {noun}")
    )


def describe_file(path: Path) -> str:
    with path.open("rb") as file:
        return describe(file.read(ENOUGH_BYTES))
