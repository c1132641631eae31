"""Exports `model.keras` in each format, and prints each difference or refusal."""

import json
import sys
from pathlib import Path

import keras

from keras_ssl import runs
from keras_ssl.runs._exporting import _formats

if keras.backend.backend() == "jax":
    import jax

    # The second device stands in for a GPU.
    jax.config.update("jax_default_device", jax.devices()[1])
    convert = keras.ops.convert_to_numpy

    def from_first_device(x):
        assert not isinstance(x, jax.Array) or x.devices() == {jax.devices()[0]}
        return convert(x)

    keras.ops.convert_to_numpy = from_first_device

folder, found = Path(sys.argv[1]), {}
for kind in _formats.FORMATS:
    name = kind.name
    try:
        out = folder / name / f"a{kind.ending or ''}"
        found[name] = runs.export(folder / "model.keras", out, name, tap="projection")["difference"]
    except ValueError as error:
        found[name] = str(error)
print(json.dumps(found))
