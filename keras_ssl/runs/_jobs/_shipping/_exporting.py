"""Writes one tap of an encoder in a format that runs without this package."""

import contextlib
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._base import checks, extras, locks, writing
from keras_ssl._maths import arrays
from keras_ssl.backbones.internal import FEATURE_MAP, with_feature_map
from keras_ssl.runs._jobs._scoring import PathLike
from keras_ssl.runs._jobs._shipping._formats import FORMATS, Format
from keras_ssl.zoo.internal import load_as_trained

_TOLERANCE = 1e-3
_USE_TENSORFLOW = "Export with KERAS_BACKEND=tensorflow, which loads a model from any backend."


@locks.holding("out")
def export(
    model: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    tap: str = "backbone",
    image_size: int | Sequence[int] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Exports one tap, runs the file on the CPU, and keeps it only if it agrees with the source.

    The result takes float32 images of the model's size on the 0-255 scale, in batches of any size.

    Args:
        model: Anything that `kssl.zoo.load` takes.
        out: The file, or for a SavedModel the folder.
        format: `"keras"`, `"savedmodel"`, `"onnx"` (extra `onnx`) or `"litert"` (extra `litert`).
            `None` goes by the ending: `.keras`, `.onnx` or `.tflite`.
        tap: The tap to export, or `"feature_map"` for the backbone before it is pooled.
        image_size: A side, or (height, width), in place of the model's own size.
        overwrite: Replace an earlier export at `out`.

    Returns:
        `input_shape`, `output_shape`, and `difference`: the largest relative difference found.

    Example:

    >>> kssl.backbones.ConvNet((16, 16, 3)).save(folder / "m.keras")
    >>> kssl.runs.export(folder / "m.keras", folder / "map.keras", tap="feature_map")
    {'input_shape': (None, 16, 16, 3), 'output_shape': (None, 2, 2, 512), 'difference': 0.0}
    """
    path = Path(out).expanduser()
    kind = _kind(format, path)
    if (backend := keras.backend.backend()) not in kind.backends:
        raise ValueError(
            f"Export to {kind.name} needs the backend {' or '.join(kind.backends)}, and this is "
            f"{backend}. {_USE_TENSORFLOW}"
        )
    # Of folders, only an earlier export is ever replaced.
    if not (kind.ending is None and overwrite and (path / "saved_model.pb").is_file()):
        writing.check_free(path, overwrite and kind.ending is not None)
    for module in kind.needs:
        extras.require(module, kind.name)
    # A GPU's shorter products differ from a correct file's by more than the tolerance.
    with keras.device("cpu"):
        return _write_checked(load_as_trained(model, image_size=image_size), tap, kind, path)


def _write_checked(encoder: keras.Model, tap: str, kind: Format, path: Path) -> dict[str, Any]:
    checks.choice("tap", tap, [*encoder.output, FEATURE_MAP])
    encoder = with_feature_map(encoder) if tap == FEATURE_MAP else encoder
    source = keras.Model(encoder.input, encoder.output[tap])
    images = _test_images(source.input_shape[1:])
    plain = graphs.in_stock_layers(source)
    expected = arrays.as_array(source(images, training=False))
    with (writing.atomic if kind.ending else writing.atomic_folder)(path) as partial:
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                # Keras exports only what has been called.
                plain(images[:1], training=False)
                kind.write(plain, partial)
                found = np.asarray(kind.run(partial, images))
        except (OSError, ImportError):
            raise
        except Exception as error:  # Each converter has errors of its own.
            is_tensorflow = keras.backend.backend() == "tensorflow"
            remedy = "Try another format." if is_tensorflow else _USE_TENSORFLOW
            raise ValueError(
                f"Cannot export this model to {kind.name}: {str(error)[:400]}. {remedy}"
            ) from error
        difference = _compare(found, expected, kind.name)
    shapes = {"input_shape": plain.input_shape, "output_shape": (None, *expected.shape[1:])}
    return {**shapes, "difference": difference}


def _kind(name: str | None, path: Path) -> Format:
    if name is None:
        endings = {kind.ending: kind for kind in FORMATS.values()}
        if path.suffix not in endings:
            raise ValueError(f"Give a format for {path}: one of {', '.join(FORMATS)}.")
        return endings[path.suffix]
    kind = FORMATS[checks.choice("format", name, FORMATS)]
    if kind.ending not in (None, path.suffix):
        raise ValueError(f"A {name} file must end in {kind.ending}. Received {path}.")
    return kind


def _test_images(shape: tuple[int, ...]) -> np.ndarray:
    generator = np.random.default_rng(0)
    tones = generator.uniform(0, 155, (5, 1, 1, shape[2]))
    return (tones + generator.uniform(0, 100, (5, *shape))).astype("float32")


def _compare(found: np.ndarray, expected: np.ndarray, name: str) -> float:
    if found.shape != expected.shape:
        raise ValueError(f"The {name} export gives shape {found.shape}, not {expected.shape}.")
    scale = max(float(np.abs(expected).max()), 1e-12)
    differences = np.sort(np.abs(found - expected).reshape(len(found), -1).max(axis=1)) / scale
    # In a top-k or quantized head, rounding can tip one image over a threshold.
    if not differences[-2] <= _TOLERANCE or not np.isfinite(differences[-1]):
        raise ValueError(
            f"The {name} export differs from its source by {differences[-1]:.2g} of the largest "
            "output, so it was not kept. Try another format."
        )
    return float(differences[-1])
