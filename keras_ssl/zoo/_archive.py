"""Reads `.keras` files without running code from them, and stores their kernels in float16."""

import io
import json
import math
import warnings
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from keras_ssl._base import extras, file_kinds, own_classes
from keras_ssl.regularizers import Regularizer

_CONFIG = "config.json"
_WEIGHTS = "model.weights.h5"
_LARGEST_CONFIG = 2**26
# Keras refuses these too, but not once a program has called `enable_unsafe_deserialization`.
_BASES = (
    *(keras.Layer, keras.Initializer, keras.Regularizer, keras.constraints.Constraint),
    *(keras.Loss, keras.Optimizer, Regularizer),
)
_LIBRARIES = ("keras", "keras_ssl", "keras_hub", "keras_cv")
_RUN_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper")


def read(file: Path) -> keras.Model:
    with extras.explaining(lambda cause: f"Cannot load {file} as a Keras model: {cause}"):
        _check_kind(file)
        with zipfile.ZipFile(file) as archive:
            if archive.getinfo(_CONFIG).file_size > _LARGEST_CONFIG:
                raise ValueError("its description is larger than 64 MiB")
            own: dict[str, Any] = {}
            json.loads(archive.read(_CONFIG), object_hook=lambda config: _check_object(config, own))
            with warnings.catch_warnings():
                # For some missing weights Keras only warns, and leaves them random.
                warnings.filterwarnings("error", message="(?s).*freshly-initialized")
                model = keras.saving.load_model(file, own, compile=False)
            # It does not notice weights that match no layer.
            if spare := _spare_values(archive, model):
                raise ValueError(f"{spare:,} of its weights match no layer")
    return model


def _check_kind(file: Path) -> None:
    kind = file_kinds.describe_file(file)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if _CONFIG in archive.namelist():
                return
    elif kind == file_kinds.ZIP:
        raise ValueError("it is cut short or damaged. Copy or download it again.")
    raise ValueError(f"it is {kind}. Expected a file that `model.save` of Keras 3 wrote.")


def _check_object(config: dict[str, Any], own: dict[str, Any]) -> None:
    """Adds a user's class to `own`."""
    library = str(config.get("module")).partition(".")[0]
    if library in ("keras_hub", "keras_cv"):
        extras.require(library, library.removeprefix("keras_"))
    for name in (config.get("class_name"), config.get("registered_name")):
        if name in _RUN_CODE:
            raise ValueError(f"it holds a {name}, which would run code from the file")
    name = config.get("registered_name")
    is_class = isinstance(name, str) and config.get("class_name") != "function"
    if is_class and library not in _LIBRARIES and not str(name).startswith(_LIBRARIES):
        name = str(name)
        own[name] = next(filter(None, (own_classes.find(name, base) for base in _BASES)), None)
        if own[name] is None:
            raise ValueError(own_classes.missing(name))


def _spare_values(archive: zipfile.ZipFile, model: keras.Model) -> int:
    """Only a plain graph is sure to save nothing under `layers` but its variables."""
    if not isinstance(model, keras.Function | keras.Sequential):
        return 0
    sizes: list[int] = []

    def note(name: str, item: Any) -> None:
        is_training_state = {"optimizer", "metrics", "_metrics"} & set(name.split("/"))
        if name.startswith("layers/") and isinstance(item, h5py.Dataset) and not is_training_state:
            sizes.append(item.size)

    # Seeking in a compressed member would unpack it again each time.
    with h5py.File(io.BytesIO(archive.read(_WEIGHTS))) as weights:
        weights.visititems(note)
    return max(0, sum(sizes) - sum(math.prod(each.shape) for each in model.variables))


def halve(source: Path, target: Path) -> None:
    """Writes a copy of less than half the size, which Keras loads into float32 variables."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, _halved(old.read(name)) if name == _WEIGHTS else old.read(name))


def _halved(content: bytes) -> bytes:
    result = io.BytesIO()
    with h5py.File(io.BytesIO(content)) as old, h5py.File(result, "w") as new:

        def copy(name: str, item: Any) -> None:
            if isinstance(item, h5py.Group):
                made = new.create_group(name)
            elif _fits_float16(x := item[()]):
                # With the bytes of each place together, the exponents compress.
                packing = {"shuffle": True, "compression": "gzip"}
                made = new.create_dataset(name, data=x.astype("float16"), **packing)
            else:
                made = new.create_dataset(name, data=x)
            made.attrs.update(item.attrs)

        old.visititems(copy)
    return result.getvalue()


def _fits_float16(x: Any) -> bool:
    # Vectors take little room, and a batch norm's variances need float32's range.
    is_kernel = np.ndim(x) > 1 and x.size and x.dtype == np.float32
    return bool(is_kernel and 1e-3 < np.abs(x).max() < np.finfo("float16").max)
