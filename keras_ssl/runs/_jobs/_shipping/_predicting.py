"""Gives each image a class."""

import csv
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_ssl._base import extras, file_kinds, locks, stages, writing
from keras_ssl.data.internal import Preprocessing, tell
from keras_ssl.evaluation.internal import inference_batch_size
from keras_ssl.runs import _pixels
from keras_ssl.runs._jobs import _tables
from keras_ssl.runs._jobs._request import Request, origin_of_run
from keras_ssl.runs._jobs._scoring import PathLike, Results
from keras_ssl.runs._jobs._shipping import _class_file, _classifiers
from keras_ssl.runs._jobs._shipping._formats import FORMATS, Format
from keras_ssl.zoo.internal import rendering_of

_EXPORTS = {kind.ending: kind for kind in (FORMATS["onnx"], FORMATS["litert"])}


class _Classifier(NamedTuple):
    run: _classifiers.Run
    wanted: Preprocessing
    names: Sequence[str]


@locks.holding("out")
def predict(
    classifier: PathLike,
    data: PathLike,
    out: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    image_size: int | Sequence[int] | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> Results:
    """The likeliest class of each readable image, with its probability.

    Args:
        classifier: A file from `fine_tune`, or a `.keras`, `.onnx` or `.tflite` classifier from
            `export`, with its `NAME.classes.json` beside it. Or an encoder with labels, such as a
            run folder: a linear probe is then fitted on its frozen backbone.
        data: Any source that `kssl.data.load` takes. Its own labels play no part.
        out: A `.csv` file for the rows.
        labels: For an encoder, a CSV or a class folder to fit the probe on. It labels images of a
            run's own data, and for other encoders images of `data`. `None` is a run's own labels.
        image_size: A side, or (height, width), in place of the model's own size.
        overwrite: Replace `out` if it exists.
        progress: Called with a `Progress` after each batch.
        **reading: As for `evaluate`.

    Returns:
        Rows of `path`, `label` and `confidence`: the training split, then the test split. Images
        that come from no files have their number, `row`, in place of `path`.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> _ = kssl.runs.fine_tune(folder / "m.keras", out=folder / "classifier.keras", epochs=0)
    >>> np.save(folder / "new.npy", np.zeros((3, 8, 8), "uint8"))
    >>> list(kssl.runs.predict(folder / "classifier.keras", folder / "new.npy")[0])
    ['row', 'label', 'confidence']
    """
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        if path.suffix.lower() != ".csv":
            raise ValueError(f"The file of predictions must end in .csv. Received {out}.")
        writing.check_free(path, overwrite)
    request = Request(data, labels, image_size, reading, progress)
    model = _open(classifier, request)
    images = request.images(request.origin(), model.wanted)
    splits = [x for x in (images.x_train, images.x_test) if x is not None]
    count, paths = sum(map(len, splits)), images.train_paths + images.test_paths
    rows: Results = []
    for split in splits:
        step = inference_batch_size(split.shape[1:])
        for start in range(0, len(split), step):
            for shares in model.run(split[start : start + step].astype("float32")):
                place = {"path": paths[len(rows)]} if paths else {"row": len(rows)}
                best = int(np.argmax(shares))
                rows.append(
                    {**place, "label": model.names[best], "confidence": float(shares[best])}
                )
            stages.counting(progress, "classifying")(len(rows), count)
    if path is not None:
        _write(path, rows, paths)
    return rows


def _open(source: PathLike, request: Request) -> _Classifier:
    file, labels = Path(source).expanduser(), request.labels
    if kind := _EXPORTS.get(file.suffix):
        _refuse_labels(file, labels)
        return _open_export(file, kind, request)
    model = request.encoder(source)
    run, wanted = _classifiers.running(model), rendering_of(model)
    if file.is_file() and (count := _classifiers.count_classes(run, model.input_shape[1:])):
        _refuse_labels(file, labels)
        return _Classifier(run, wanted, _classifiers.named(file, count).names)
    own = origin_of_run(source)
    # The classes of the very images that are to be classified are not taken unasked.
    if own is None and labels is None:
        raise _classifiers.lacks_labels(source)
    origin = request.for_own_data().origin(own) if own else request.origin()
    remedy = f"Expected the images and the labels to fit a probe of {source} on."
    dataset = request.dataset(origin, remedy)
    tell(dataset.assumptions)
    if (scored := dataset.scored(wanted)) is not None:
        _pixels.check_range(model, scored.x_train)
    probe, classes = _classifiers.probed(
        source, model, "backbone", scored, origin, request.progress
    )
    return _Classifier(_classifiers.running(probe), wanted, classes.names)


def _refuse_labels(file: Path, labels: PathLike | None) -> None:
    if labels is not None:
        raise ValueError(
            f"--labels makes a classifier of a Keras encoder, and {file} is none. Leave it out."
        )


def _open_export(file: Path, kind: Format, request: Request) -> _Classifier:
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {file}.")
    try:
        runner = kind.open(file)
        height, width, channels = runner.shape
    except extras.MissingExtra:
        raise
    except Exception as error:  # Each runtime has errors of its own.
        found = file_kinds.describe_file(file)
        reason = (
            f"it is {found} ({str(error)[:300]})."
            if found.endswith(" model")
            else f"it is {found}. Expected a file that `keras-ssl export --classifier` wrote."
        )
        raise ValueError(f"Cannot run {file} as a model of images: {reason}") from error
    known, size = _class_file.read(file), request.size
    own = (height, width) if height and width else None
    if own and size not in (None, own):
        raise ValueError(f"{file} takes only images of {height}x{width}. Leave --image-size out.")
    sides = own or size or (known and known.rendering.size)
    if not sides or not channels:
        raise ValueError(f"{file} does not say which size of image it needs. Give --image-size.")
    if not (count := _classifiers.count_classes(runner.run, (*sides, channels))):
        raise ValueError(
            f"{file} gives features, and a classifier gives probabilities. Export one with: "
            f"keras-ssl export RUN --classifier --out classifier{file.suffix}"
        )
    classes = _classifiers.named(file, count)
    if "pixel_range" in request.said:
        raise ValueError(f"{file} cannot take a pixel range. Give --pixel-range to `export`.")
    said = {key: request.said[key] for key in ("framing", "white") if key in request.said}
    wanted = dataclasses.replace(
        classes.rendering, size=(sides[0], sides[1]), channels=channels, **said
    )
    return _Classifier(runner.run, wanted, classes.names)


def _write(path: Path, rows: Results, paths: Sequence[str]) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        place = _tables.path_cell(row["path"]) if paths else row["row"]
        return [place, writing.text_cell(row["label"]), round(row["confidence"], 4)]

    with writing.atomic(path) as partial, _tables.opened(partial, writing.FOR_SPREADSHEETS) as file:
        csv.writer(file).writerow(["path" if paths else "row", "label", "confidence"])
        # Always in quotes, since some spreadsheets split at semicolons.
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(cells, rows))
