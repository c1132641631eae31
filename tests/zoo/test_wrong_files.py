"""Files of other kinds, where a model is expected."""

import io

import numpy as np
import pytest

from keras_ssl import runs, zoo
from tests import files, parts

WRITERS = {
    "a PNG image": lambda path: files.save(path, parts.images(1)[0]),
    "a PDF document": lambda path: files.save(path, parts.images(1)[0], format="PDF"),
    "a zip archive": lambda path: path.write_bytes(zipped()),
    "a binary file of an unknown kind": lambda path: path.write_bytes(parts.images(1).tobytes()),
}


def zipped():
    file = io.BytesIO()
    np.savez(file, x=[1])
    return file.getvalue()


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("name", ["a.bin", "a.keras", "manifest.json", "a.onnx", "a.tflite"])
def test_a_wrong_file_is_named_by_its_kind(tmp_path, name, kind):
    WRITERS[kind](path := tmp_path / name)
    for use in (zoo.load, zoo.info, lambda model: runs.predict(model, tmp_path)):
        with pytest.raises((ValueError, FileNotFoundError), match=f" is {kind}[.,]"):
            use(path)


def test_a_keras_file_that_is_cut_short_says_so(tmp_path):
    (tmp_path / "a.keras").write_bytes(zipped()[:100])
    with pytest.raises(ValueError, match="it is cut short"):
        zoo.load(tmp_path / "a.keras")
