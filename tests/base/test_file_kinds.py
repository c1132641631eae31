import gzip
import io
import pickle
import tarfile

import h5py
import numpy as np
import pytest
from PIL import Image

from keras_ssl._base import file_kinds


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def picture(form):
    return written(lambda file: Image.new("RGB", (32, 32)).save(file, form))


KINDS = [
    ("an empty file", b""),
    ("a text file", b"BMI,label\r\n21,a\r\n"),
    ("a text file", "path,étiquette\n".encode("cp1252")),
    ("a text file", "path,label\n".encode("utf-16")),
    ("a web page", b"\n<!DOCTYPE html><title>Sign in</title>"),
    ("a PDF document", picture("PDF")),
    ("a JPEG image", picture("JPEG")),
    ("a PNG image", picture("PNG")),
    ("an ICO image", picture("ICO")),
    ("a JPEG 2000 image", picture("JPEG2000")),
    ("a zip archive", written(lambda file: np.savez(file, x=[1]))),
    ("a tar archive", tarfile.TarInfo("a").tobuf()),
    ("a file compressed with gzip", gzip.compress(b"a")),
    ("a NumPy array", written(lambda file: np.save(file, [1]))),
    ("an HDF5 file", written(lambda file: h5py.File(file, "w").close())),
    ("a Python pickle", pickle.dumps({"a": 1})),
    ("a NIfTI volume", (348).to_bytes(4, "little") + bytes(340) + b"n+1\0"),
    ("a binary file of an unknown kind", np.random.default_rng(0).bytes(999)),
]


@pytest.mark.parametrize(("kind", "content"), KINDS, ids=[kind for kind, _ in KINDS])
def test_a_file_is_named_by_its_content(tmp_path, kind, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert file_kinds.describe_file(tmp_path / "a.csv") == kind
