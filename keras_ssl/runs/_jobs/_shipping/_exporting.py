"""Writes one tap of an encoder, or a classifier, in a format that runs without this package."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend import graphs
from keras_ssl._base import checks, extras, locks, stages, writing
from keras_ssl.backbones.internal import FEATURE_MAP
from keras_ssl.runs._jobs._request import Request
from keras_ssl.runs._jobs._scoring import PathLike
from keras_ssl.runs._jobs._shipping import (
    _class_file,
    _classifiers,
    _converting,
    _quantizers,
    _trade_off,
)
from keras_ssl.runs._jobs._shipping._formats import FORMATS, Format
from keras_ssl.runs._jobs._shipping._subject import Subject
from keras_ssl.zoo.internal import rendering_of


@locks.holding("out")
def export(
    model: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    tap: str = "backbone",
    classifier: bool = False,
    quantize: str | None = None,
    data: PathLike | None = None,
    labels: PathLike | None = None,
    image_size: int | Sequence[int] | None = None,
    any_size: bool = False,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Exports one tap, runs the file on the CPU, and keeps it only if it agrees with the source.

    The result takes float32 images of the model's size on the 0-255 scale, in batches of any size.
    A classifier gives each class's probability, and gets the names in `NAME.classes.json`.

    Args:
        model: Anything that `kssl.zoo.load` takes, or a classifier from `fine_tune`.
        out: The file, or for a SavedModel the folder.
        format: `"keras"`, `"savedmodel"`, `"onnx"` (extra `onnx`) or `"litert"` (extra `litert`).
            `None` goes by the ending: `.keras`, `.onnx` or `.tflite`.
        tap: The tap to export, or `"feature_map"` for the backbone's grid before it is pooled.
        classifier: Make a classifier of an encoder, with a linear probe on that tap.
        quantize: `"float16"` or `"int8"`, for ONNX and LiteRT. Input and output stay float32.
        data: The images that `classifier` is fitted on, and that `quantize` is calibrated and
            measured on. `None` is those that a run or a classifier was trained on.
        labels: A CSV or a class folder, in place of the data's own labels.
        image_size: A side, or (height, width), in place of the model's own size.
        any_size: Leave the height and the width free. The file is checked at two sizes.
        overwrite: Replace an earlier export at `out`.
        progress: Called with a `Progress` after each batch of images.
        **reading: As for `evaluate`. A `pixel_range` is built into the file.

    Returns:
        `input_shape`, `output_shape`, and `difference`: the largest relative difference found,
        before any quantizing. There are also the `framing` and the `white` that images are to be
        read with, unless they are the defaults of `kssl.data.read_image`. A classifier adds
        `classes`, and `quantize` adds `quantization`:
            - `files`: for `"float32"` and for the chosen precision, its `bytes`, its `milliseconds`
              for one image on this CPU, and its `accuracy` on `images` held-out images.
            - `metric`: `"top1"` for a classifier, `"knn_top1"` for an encoder.
            - `change`: in that accuracy, as a fraction. Without labels, these three are `None`.
            - `agreement`: the share of images that keep their class, or for an encoder the mean
              cosine between the two files' features.

    Example:

    >>> kssl.backbones.ConvNet((16, 16, 3)).save(folder / "m.keras")
    >>> kssl.runs.export(folder / "m.keras", folder / "map.keras", tap="feature_map")
    {'input_shape': (None, 16, 16, 3), 'output_shape': (None, 2, 2, 512), 'difference': 0.0}
    """
    path = Path(out).expanduser()
    kind = _kind(format, path)
    _check_format(kind, quantize)
    # Of folders, only an earlier export is ever replaced.
    if not (kind.ending is None and overwrite and (path / "saved_model.pb").is_file()):
        writing.check_free(path, overwrite and kind.ending is not None)
    needs_data = checks.flag("classifier", classifier) or quantize is not None
    if not needs_data and (data is not None or labels is not None):
        raise ValueError("--data and --labels serve --classifier and --quantize. Add one of those.")
    if classifier and tap == FEATURE_MAP:
        raise ValueError(f"A classifier reads pooled features. Choose another tap than {tap}.")
    request = Request(data, labels, image_size, reading, progress)
    # A GPU's shorter products differ from a correct file's by more than the tolerance.
    with keras.device("cpu"):
        encoder = request.encoder(model)
        checks.choice("tap", tap, [*encoder.output, FEATURE_MAP])
        subject = Subject(model, encoder, _classifiers.stored(model, encoder))
        if needs_data:
            subject.read(request)
        if classifier and subject.classes is None:
            subject.add_probe(tap, progress)
        if tap == FEATURE_MAP:
            subject.classes = None
        trial = None if quantize is None else subject.trial(quantize)
        source = _converting.one_output(subject.model, tap, checks.flag("any_size", any_size))
        has_names = subject.classes and _class_file.needs_writing(
            path, subject.classes, rendering_of(encoder), overwrite
        )
        shape = encoder.input_shape[1:]
        plain = _converting.convertible(source, kind, shape[:2])
        plain = graphs.pooling_last(plain) if quantize == "int8" else plain
        found = {"input_shape": source.input_shape, "output_shape": source.output_shape}
        with (writing.atomic if kind.ending else writing.atomic_folder)(path) as partial:
            found["difference"] = _converting.write_checked(source, plain, kind, partial, shape)
            if quantize is not None and trial is not None:
                found["quantization"] = _quantize(plain, kind, partial, quantize, trial, progress)
    found |= _class_file.of_rendering(rendering_of(encoder))
    if subject.classes is not None:
        found["classes"] = list(subject.classes.names)
        # Paths of this machine stay out of what is shipped.
        kept = subject.classes.origin if kind.holds_layers else None
        if has_names:
            named = _class_file.describe(subject.model, found["classes"], kept)
            learned = subject.classes.has_learned_all
            _class_file.write(path, dataclasses.replace(named, has_learned_all=learned))
    return found


def _quantize(
    plain: keras.Model,
    kind: Format,
    path: Path,
    precision: str,
    trial: _trade_off.Trial,
    progress: stages.Report | None,
) -> dict[str, Any]:
    """Replaces the float32 export at `path`."""
    remedy = "Try --quantize float16." if precision == "int8" else "Leave --quantize out."
    (progress or stages.silent)(stages.Progress("quantizing"))
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder,
        _converting.explaining(f"{kind.name} in {precision}", remedy),
    ):
        files = {"float32": path.rename(Path(folder, path.name)), precision: path}
        original = _quantizers.Original(plain, files["float32"], trial.samples)
        kind.quantizers[precision](original, path)
        found = _trade_off.measure(kind, files, trial, stages.counting(progress, "comparing"))
    _trade_off.warn_of_loss(found, remedy)
    return found


def _check_format(kind: Format, precision: str | None) -> None:
    if (backend := keras.backend.backend()) not in kind.backends:
        raise ValueError(
            f"Export to {kind.name} needs the backend {' or '.join(kind.backends)}, and this is "
            f"{backend}. {_converting.USE_TENSORFLOW}"
        )
    if precision is not None and not kind.quantizers:
        raise ValueError(
            f"--quantize is for ONNX and LiteRT, and this is the format {kind.name}. Choose a file "
            "that ends in .onnx or .tflite."
        )
    if precision is not None:
        checks.choice("quantization", precision, kind.quantizers)
    for module in kind.needs:
        extras.require(module, kind.name)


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
