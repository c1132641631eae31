"""Names the kind of a file, for the message that refuses it."""

import re
from pathlib import Path

import filetype

# Of a file's start. Office documents need this much to be told from other zip archives.
ENOUGH_BYTES = 8192
TEXT = "a text file"
ZIP = "a zip archive"
UNKNOWN = "a binary file of an unknown kind"

# What `filetype` lacks, by a pattern of the first bytes. These go before its own, in this order.
_SIGNATURES = {
    # It begins with a name, which may look like anything.
    rb".{257}ustar": "a tar archive",
    rb"PAR1": "a parquet file",
    rb"ARROW1|\xff{4}..\0\0\x10\0\0\0": "an Arrow file",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05][\x95\x8ac(\]}]": "a Python pickle",
    rb".{344}n[+i]1\0|.{4}n[+i]2\0": "a NIfTI volume",
    rb'.{4}\0{4}\{"': "a safetensors file",
    rb"(?!\x1f\x8b).{4}\0{4}.{4}\n": "a TFRecord file",
    rb".{4}TFL3": "a LiteRT model",
    rb"\x08[\x03-\x10]\x12.[a-z]": "an ONNX model",
    rb"P[1-6f](\s+\d+){2}\s": "a Netpbm image",
    rb"II\+\0|MM\0\+": "a TIFF image",
    rb"\xff\x4f\xff\x51": "a JPEG 2000 image",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL image",
    rb".{4}ftyp(he[iv][cxms]|m[is]f1(?!.{4,40}avi[fs]))": "a HEIC image",
    rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)": "a DICOM file",
    rb"v/1\x01": "an OpenEXR image",
    rb"\xd0\xcf\x11\xe0": "an Office document of the older, binary kind",
}
# By the ending that `filetype` gives, where its media type would not say it well.
_NAMES = {
    "7z": "a 7z archive",
    "bz2": "a file compressed with bzip2",
    "dcm": "a DICOM file",
    "docx": "a Word document",
    "elf": "a program",
    "exe": "a program",
    "gz": "a file compressed with gzip",
    "jpg": "a JPEG image",
    "jpx": "a JPEG 2000 image",
    "ods": "an OpenDocument spreadsheet",
    "pdf": "a PDF document",
    "pptx": "a PowerPoint presentation",
    "psd": "a Photoshop document",
    "rar": "a RAR archive",
    "sqlite": "an SQLite database",
    "tif": "a TIFF image",
    "webp": "a WebP image",
    "xlsx": "an Excel workbook",
    "xz": "a file compressed with xz",
    "zip": ZIP,
    "zst": "a file compressed with Zstandard",
}
_MEDIA = {"audio": "a sound recording", "video": "a video"}
_TEXTS = {
    rb"\Z": "an empty file",
    rb"%PDF-": _NAMES["pdf"],
    rb"version https://git-lfs": "a Git LFS pointer, whose content `git lfs pull` fetches",
    rb"(?i)\s*<(!doctype html|html)": "a web page",
    rb"(?i)\s*(<\?xml.*)?<svg": "an SVG drawing",
    # Without control codes, or with the byte order mark of UTF-16.
    rb"[^\0-\x08\x0e-\x19\x1c-\x1f]+\Z|\xff\xfe|\xfe\xff": TEXT,
}


class _Kind(filetype.Type):
    def __init__(self, signature: bytes, name: str) -> None:
        super().__init__("application/octet-stream", "bin")
        self.name, self.match = name, re.compile(signature, re.DOTALL).match


for _each in reversed(_SIGNATURES.items()):
    filetype.add_type(_Kind(*_each))


def describe(start: bytes) -> str:
    """Such as "a PDF document", from the first `ENOUGH_BYTES` of a file."""
    # Text goes first, since a heading such as "BMI" begins as a bitmap does.
    for signature, name in _TEXTS.items():
        if re.match(signature, start, re.DOTALL):
            return name
    if (kind := filetype.guess(start)) is None or isinstance(kind, _Kind):
        return kind.name if kind else UNKNOWN
    media, ending = kind.mime.partition("/")[0], kind.extension.upper()
    article, noun = "an" if ending[0] in "AEIO" else "a", "image" if media == "image" else "file"
    return _NAMES.get(kind.extension) or _MEDIA.get(media) or f"{article} {ending} {noun}"


def describe_file(path: Path) -> str:
    with path.open("rb") as file:
        return describe(file.read(ENOUGH_BYTES))
