"""Writes what a fitted model makes of each image."""

import csv
import dataclasses
from pathlib import Path
from typing import Any

from keras_ssl._base import locks, stages, writing
from keras_ssl._base.settings import Labels, PathLike
from keras_ssl.runs import _fitted, _inputs, _maps, _tables
from keras_ssl.runs._inputs import Results
from keras_ssl.transfer.internal import each, sizes_of
from keras_ssl.zoo.internal import class_file, load_model


@locks.holding("out")
def predict(
    classifier: PathLike,
    data: PathLike,
    out: PathLike | None = None,
    *,
    labels: Labels = None,
    probabilities: bool = False,
    maps: PathLike | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> Results:
    """What a fitted model makes of each readable image, such as its likeliest class.

    Args:
        classifier: A folder from `fit`, a run that had labels, a file from `fine_tune`, or a
            `.keras`, `.onnx` or `.tflite` classifier from `export`. Or any encoder with `labels`,
            on which a classifier is then fitted as by `fit`.
        data: Any source that `kssl.data.load` takes. Its own labels play no part.
        out: A `.csv` file for the rows.
        labels: A table or a class folder to fit on. It labels images of a run's own data, and for
            other encoders images of `data`.
        probabilities: Also give each class's probability, under `p_` and its name.
        maps: A folder for each image's mask or heat map, at the image's own size.
        overwrite: Replace `out` and the maps if they exist.
        progress: Called with a `Progress` after each batch.
        **reading: As for `evaluate`.

    Returns:
        Rows of `path` and the task's columns: the training split, then the test split. Images
        that come from no files have their number, `row`, in place of `path`.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> _ = kssl.runs.fine_tune(folder / "m.keras", out=folder / "classifier.keras", epochs=0)
    >>> np.save(folder / "new.npy", np.zeros((3, 8, 8), "uint8"))
    >>> list(kssl.runs.predict(folder / "classifier.keras", folder / "new.npy")[0])
    ['row', 'label', 'confidence', 'unknown']
    """
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        if path.suffix.lower() != ".csv":
            raise ValueError(f"The file of predictions must end in .csv. Received {out}.")
        writing.check_free(path, overwrite)
    said = _inputs.given(reading, data=data, labels=labels)
    model = load_model(classifier, said)
    folder = None if maps is None else Path(maps).expanduser()
    _inputs.spare(filter(None, [path, folder]), model, said)
    if labels is not None and model.task is not None:
        raise ValueError(
            f"--labels makes a classifier of an encoder, and {classifier} is none. Leave it out."
        )
    if labels is not None or (model := _fitted.stored(model, said)).task is None:
        if labels is None and Path(classifier).expanduser().is_file():
            raise ValueError(
                f"{classifier} gives features, and needs labels to become a classifier. Give "
                "--labels, or use the result of `keras-ssl fit` or of `export --classifier`. If it "
                f"is a classifier, {class_file.beside(Path(classifier)).name} is not beside it."
            )
        # The classes of the very images that are to be classified are not taken unasked.
        config = said if labels is not None else None
        if model.data is not None and _inputs.is_there(_inputs.without(model.data, "labels")):
            config = _inputs.with_own(_inputs.for_own_data(said), model.data)
        model = _fitted.fit_now(model, said, config, progress)
    task = model.task
    assert task is not None
    if folder and not task.is_dense:
        raise ValueError(f"--maps is for the tasks segment and anomaly, and this is {task.name}.")

    dataset = _inputs.images(said, model, progress)
    files = _maps.paths(folder, dataset, overwrite) if folder else []
    report = progress and (lambda x: progress(dataclasses.replace(x, stage="classifying")))
    key, names = ("path", dataset.ids) if dataset.source.has_files else ("row", range(len(dataset)))
    rows, outputs = [], each(model.predict(dataset, report))
    for place, (output, size) in enumerate(zip(outputs, sizes_of(dataset), strict=True)):
        rows.append({key: names[place], **task.row(output, size, probabilities)})
        if files:
            _maps.write(files[place], task.picture(output, size))
    if path is not None:
        _write(path, rows)
    return rows


def _write(path: Path, rows: Results) -> None:
    def cell(column: str, value: Any) -> Any:
        if isinstance(value, str):
            return _tables.path_cell(value) if column == "path" else writing.text_cell(value)
        if column == "confidence" or column.startswith("p_") or isinstance(value, int):
            return round(value, 4 if column == "confidence" else 6)
        # A value may be in any unit.
        return float(f"{value:.7g}")

    with writing.atomic(path) as partial, _tables.opened(partial, writing.FOR_SPREADSHEETS) as file:
        # Text is in quotes, since some spreadsheets split at semicolons.
        is_plain = all(name.isidentifier() for name in rows[0])
        csv.writer(file, quoting=csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_ALL).writerow(rows[0])
        cells = ([cell(*each) for each in row.items()] for row in rows)
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
