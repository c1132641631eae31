"""Finds the images that are most like some others."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_ssl._base import checks, file_kinds, notes, stages
from keras_ssl._base.settings import DataConfig, PathLike
from keras_ssl.curation import Index
from keras_ssl.data.internal import Dataset, Preprocessing, is_image, open_dataset
from keras_ssl.runs import _inputs
from keras_ssl.runs._inputs import Results
from keras_ssl.zoo.internal import TrainedModel, load_model


def search(
    model: PathLike,
    data: PathLike | None,
    queries: PathLike | Sequence[PathLike],
    *,
    top: int = 10,
    tap: str = "backbone",
    labels: PathLike | None = None,
    progress: stages.Report | None = None,
    **reading: Any,
) -> Results:
    """The images of `data` that are most like each query.

    The features of `data` are kept in the cache, so a later search runs the model only on its
    queries and on files that have changed.

    Args:
        model: Anything that `kssl.zoo.load` takes.
        data: As for `embed`, like `tap`, `progress` and `**reading`.
        queries: Image files, or folders of them.
        top: How many images to give for each query.
        labels: A table or a class folder, in place of the data's own labels.

    Returns:
        Rows of `query`, `rank` from 1, `path`, `label` and the cosine `similarity`. An image that
        comes from no file has a path such as `train[12]`.

    Example:

    >>> keras.utils.save_img(folder / "query.png", kssl.data.load().x_train[12], scale=False)
    >>> kssl.backbones.ConvNet((28, 28, 1), filters=32, strides=4, units=0).save(folder / "m.keras")
    >>> kssl.runs.search(folder / "m.keras", None, folder / "query.png")[0]["path"]
    'train[12]'
    """
    top = checks.integer("top", top)
    given = [queries] if isinstance(queries, str | os.PathLike) else list(queries)
    if not given:
        raise ValueError("`queries` is empty. Give at least one image file.")
    # The data may take minutes, so a wrong query is refused first.
    opened = [_opened(query) for query in given]
    said = _inputs.given(reading, data=data, labels=labels)
    dataset = read_collection(loaded := load_model(model, said), tap, said, progress)
    asked = [_read(*each, dataset.preprocessing) for each in zip(given, opened, strict=True)]
    # For a few queries, one scan is cheaper than sorting the rows into cells.
    index, results = Index(loaded.embed(dataset, [tap], progress, keep=True)[tap], exact=True), []
    for query, images in zip(given, asked, strict=True):
        path = Path(query).expanduser()
        found = index.search(loaded.embed(images, [tap])[tap], top)
        for name, similarities, rows in zip(images.ids, *found, strict=True):
            # Of a file, only the number of a frame is left.
            own = os.fspath(query) + name.removeprefix(path.name)
            results += [
                {
                    "query": os.fspath(Path(query, name)) if path.is_dir() else own,
                    "rank": place + 1,
                    "path": dataset.ids[row],
                    "label": dataset.label(row),
                    "similarity": round(float(similarities[place]), 6),
                }
                for place, row in enumerate(rows)
            ]
    return results


def read_collection(
    model: TrainedModel, tap: str, said: DataConfig, progress: stages.Report | None
) -> Dataset:
    """All the images of the data, and no others that the labels name."""
    checks.choice("tap", tap, model.taps)
    dataset = _inputs.opened(_inputs.with_own(said, model.data), progress)
    if said.labels and not (dataset.labels[~dataset.is_extra] >= 0).any():
        raise ValueError(
            f"{said.labels} cannot label images of this data. Expected a table of its files, or "
            "class folders inside it. For arrays, put labels in `y_train`, with -1 for none."
        )
    if said.labels and (count := dataset.is_extra.sum()):
        notes.warn(
            f"{count:,} labelled files, such as {dataset.ids[dataset.is_extra][0]}, are not in the "
            "data, so their labels are not used. Give data that holds them."
        )
    return _inputs.read(dataset.take(~dataset.is_extra), model)


def _read(query: PathLike, dataset: Dataset, how: Preprocessing) -> Dataset:
    try:
        return dataset.read(how)
    except ValueError as error:
        raise ValueError(f"Cannot read the query {query}. {error}") from error


def _opened(query: PathLike) -> Dataset:
    path = Path(query).expanduser().absolute()
    if path.is_dir():
        return open_dataset(DataConfig(data=str(path), test_split="none", class_depth=0))
    if not path.is_file():
        raise FileNotFoundError(f"There is no file or folder {query}. A query must be an image.")
    if not is_image(path):
        kind = file_kinds.describe_file(path)
        raise ValueError(f"The query {query} is {kind}. Expected an image, or a folder of them.")
    return open_dataset(DataConfig(data=str(path)))
