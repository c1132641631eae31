"""Writes one tap of an encoder, or a classifier, in a format that runs without this package."""

from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend import graphs
from keras_ssl._base import checks, locks, model_file, stages, writing
from keras_ssl._base.settings import DataConfig, Labels, PathLike, sources
from keras_ssl.backbones.internal import MAPS
from keras_ssl.data.internal import open_dataset
from keras_ssl.evaluation.internal import has_classes
from keras_ssl.runs import _fitted, _inputs
from keras_ssl.runs._exporting import _converting, _formats, _trade_off
from keras_ssl.zoo.internal import TrainedModel, class_file, load_model, runtimes


@locks.holding("out")
def export(
    model: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    tap: str | None = None,
    classifier: bool = False,
    quantize: str | None = None,
    data: PathLike | None = None,
    labels: Labels = None,
    any_size: bool = False,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Exports one tap, runs the file on the CPU, and keeps it only if it agrees with the source.

    The result takes float32 images of the model's size on the 0-255 scale, in batches of any size.
    A classifier gives each class's probability, and gets the names in `NAME.classes.json`.

    Args:
        model: Anything that `kssl.zoo.load` takes. A fitted model is exported with its task.
        out: The file, or for a SavedModel the folder.
        format: `"keras"`, `"savedmodel"`, `"onnx"` (extra `onnx`) or `"litert"` (extra `litert`).
            `None` goes by the ending: `.keras`, `.onnx` or `.tflite`.
        tap: The tap to export, or `"feature_map"` for the backbone's grid before it is pooled.
            The default is the backbone, or for a classifier the best one.
        classifier: Export a run's classifier, or fit one on an encoder as `fit` does.
        quantize: `"float16"` or `"int8"`, for ONNX and LiteRT. Input and output stay float32.
            Where int8 would lose accuracy, less of the network gets it, and at worst none.
        data: The images that `classifier` is fitted on, and that `quantize` is calibrated and
            measured on. `None` is those that a run or a classifier was trained on.
        labels: A CSV or a class folder, in place of the data's own labels.
        any_size: Leave the height and the width free. The file is checked at two sizes.
        overwrite: Replace an earlier export at `out`.
        progress: Called with a `Progress` after each batch of images.
        **reading: As for `evaluate`. A `pixel_range` is built into the file.

    Returns:
        `input_shape`, `output_shape`, and `difference`: the largest relative difference found,
        before any quantizing. There are also the `framing`, the `interpolation` and any `white`
        that images are to be read with, and the published `sources` with their terms. A fitted
        model adds `classes` and what it `gives`, and `quantize` adds `quantization`:
            - `precision` and `form`: what the file has, as a name and in words.
            - `files`: for `"float32"` and for that precision, its `bytes`, its `milliseconds`
              for one image on this CPU, and its `accuracy` on `images` held-out images.
            - `metric`: `"top1"` for a classifier, `"knn_top1"` for an encoder.
            - `change`: in that accuracy, as a fraction. These three are `None` unless there
              are labelled images that the model has not learned from.
            - `agreement`: the share of answers that stay the same, or for an encoder the mean
              cosine between the two files' features.
            - `expected_change`: in a classifier's accuracy, by its own probabilities.

    Example:

    >>> kssl.backbones.ConvNet((16, 16, 3)).save(folder / "m.keras")
    >>> kssl.runs.export(folder / "m.keras", folder / "map.keras", tap="feature_map")
    {'input_shape': (None, 16, 16, 3), 'output_shape': (None, 2, 2, 512), 'difference': 0.0, ...}
    """
    path = Path(out).expanduser()
    kind = _formats.choose(format, path, quantize)
    # Of folders, only an earlier export is ever replaced.
    if not (kind.ending is None and overwrite and (path / "saved_model.pb").is_file()):
        writing.check_free(path, overwrite and kind.ending is not None)
    needs_data = checks.flag("classifier", classifier) or quantize is not None
    if not needs_data and (data is not None or labels is not None):
        raise ValueError("--data and --labels serve --classifier and --quantize. Add one of those.")
    if classifier and tap in MAPS:
        raise ValueError(f"A classifier reads pooled features. Choose another tap than {tap}.")
    said = _inputs.given(reading, data=data, labels=labels)
    # A GPU's shorter products differ from a correct file's by more than the tolerance.
    with keras.device("cpu"):
        loaded = load_model(model, said)
        _inputs.spare([path, class_file.beside(path)], loaded, said)
        if tap is not None:
            checks.choice("tap", tap, [*loaded.taps, *MAPS])
        config = _data(said, loaded)
        if classifier and loaded.task is None:
            loaded = _classifier(loaded, said, config, tap, progress)
        elif tap not in (None, loaded.prediction) and not classifier:
            loaded = loaded.replace(task=None)
        if loaded.task is not None:
            class_file.check_free(path, loaded, overwrite)
        images = quantize and _trade_off.data_for(loaded, config, quantize, progress)
        output = loaded.prediction if loaded.task else tap or "backbone"
        source = _converting.one_output(loaded.layers(), output, checks.flag("any_size", any_size))
        plain = _converting.convertible(source, kind)
        plain = graphs.ungrouped(plain) if kind.ending in runtimes.ENDINGS else plain
        plain = graphs.pooling_last(plain) if quantize == "int8" else plain
        model_file.attach(plain, loaded.description)

        found = {"input_shape": source.input_shape, "output_shape": source.output_shape}
        how, outside = loaded.preprocessing, None
        with (writing.atomic if kind.ending else writing.atomic_folder)(path) as partial:
            found["difference"] = _converting.write_checked(source, plain, kind, partial, how.shape)
            if images:
                found["quantization"] = _trade_off.quantize(plain, kind, partial, images, progress)
            if kind.ending in runtimes.ENDINGS:
                inside, outside = class_file.for_traced_file(loaded)
                runtimes.describe(partial, inside)
    if quantize is not None:
        written = found["quantization"]
        written["files"][written["precision"]]["bytes"] = path.stat().st_size
    found["sources"] = list(loaded.provenance().sources)
    found |= {k: x for k, x in how.table().items() if k in ("framing", "interpolation", "white")}
    if loaded.task is not None:
        class_file.write(path, loaded, outside)
        found |= {"classes": list(loaded.task.classes), "gives": loaded.task.gives}
    return found


def _data(said: DataConfig, model: TrainedModel) -> DataConfig | None:
    """Labels with no data are their own data, unless the model has its own."""
    if model.data is not None or said.data is not None:
        return _inputs.with_own(said, model.data)
    if len(sources(said.labels)) > 1:
        raise ValueError("Several --labels need --data, the images that they are about.")
    return said.replace(data=said.labels, labels=None) if said.labels else None


def _classifier(
    model: TrainedModel,
    said: DataConfig,
    config: DataConfig | None,
    tap: str | None,
    progress: stages.Report | None,
) -> TrainedModel:
    """A run's own, unless other labels or another tap are asked for."""
    own = _fitted.stored(model, said)
    is_same = own.task is not None and tap in (None, own.tap) and said.labels is None
    if is_same and not (config and said.data and has_classes(open_dataset(config))):
        return own
    return _fitted.fit_now(model, said, config, progress, tap)
