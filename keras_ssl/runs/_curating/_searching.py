"""Finds the images that are most like some others."""

from collections.abc import Sequence
from typing import Any

from keras_ssl._base import checks, notes, stages
from keras_ssl._base.settings import DataConfig, Labels, PathLike
from keras_ssl.curation import Index
from keras_ssl.data.internal import Dataset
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
    labels: Labels = None,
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
    # The data may take minutes, so a wrong query is refused first.
    opened = _inputs.queries(queries)
    said = _inputs.given(reading, data=data, labels=labels)
    dataset, _ = read_collection(loaded := load_model(model, said), tap, said, progress)
    asked = [(x, _inputs.read_query(x, images, dataset.preprocessing)) for x, images in opened]
    # For a few queries, one scan is cheaper than sorting the rows into cells.
    index, results = Index(loaded.embed(dataset, [tap], progress, keep=True)[tap], exact=True), []
    for query, images in asked:
        found = index.search(loaded.embed(images, [tap])[tap], top)
        for name, similarities, rows in zip(_inputs.paths_of(query, images), *found, strict=True):
            results += [
                {
                    "query": name,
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
) -> tuple[Dataset, Dataset]:
    """The data's images, and then every row as it was opened, with others that the labels name."""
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
    return _inputs.read(dataset.take(~dataset.is_extra), model), dataset
