"""The jobs `concepts` and `explain`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import checks, locks, notes, run_folder, stages, writing
from keras_ssl._base.settings import OF_PREPROCESSING, Labels, PathLike
from keras_ssl._concepts import explaining, learning, patches, survey
from keras_ssl.data.internal import OF_CONCEPTS, Dataset, Provenance
from keras_ssl.models.internal import (
    POOLED_PATCHES,
    ConceptHead,
    concept_head,
    patch_network,
    with_concepts,
)
from keras_ssl.report.internal import (
    Gallery,
    check_page,
    concepts_page,
    explanations_page,
    next_fit,
    shareable,
)
from keras_ssl.runs import _inputs, _photos, _tables
from keras_ssl.runs._inputs import Results
from keras_ssl.transfer import Classify
from keras_ssl.zoo.internal import MANIFEST, TASK, TrainedModel, load_model

_MOST_TO_EXPLAIN = 200


@locks.holding("out")
def concepts(
    model: PathLike,
    data: PathLike | None,
    out: PathLike,
    *,
    labels: Labels = None,
    units: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> Results:
    """Learns a sparse code of a model's patches without labels, and shows each unit on a page.

    With labels, the concepts that decide a class come first, so a shortcut such as a ruler stands
    out. A test split has no part in any of it.

    Args:
        model: Anything that `kssl.zoo.load` takes. One that has concepts keeps them, with their
            numbers, unless `units` is given.
        data: As for `embed`, like `progress` and `**reading`.
        out: A folder for `encoder.keras`, `index.html` and `concepts.csv`. It is a model with the
            tap `concepts`, and a classifier that `fit` puts on it can be explained.
        labels: A table or a class folder, in place of the data's own labels.
        units: The number of concepts, up to 1,024. The default is 64.
        seed: Fixes the sample of patches, and the training.
        overwrite: Replace those files if they exist.

    Returns:
        The rows of `concepts.csv`: the `concept`, and the number of `images` that have it. With
        labels, also the `label` that it speaks for, if any, and its `weight`, which is its share of
        that class's lead in a linear probe.

    Example:
    >>> np.savez(folder / "few.npz", x_train=images, y_train=labels)
    >>> backbone.save(folder / "m.keras")
    >>> rows = kssl.runs.concepts(folder / "m.keras", folder / "few.npz", folder / "out", units=4)
    >>> list(rows[0])
    ['concept', 'images', 'label', 'weight']
    """
    if units is not None:
        checks.integer("units", units, minimum=2, maximum=learning.MOST_UNITS)
    checks.integer("seed", seed, minimum=0)
    folder, said = Path(out).expanduser(), _inputs.given(reading, data=data, labels=labels)
    outputs = file, page, table = [folder / x for x in OF_CONCEPTS]
    others = run_folder.CONFIG, run_folder.FITTED, MANIFEST
    if folder.is_file() or any((folder / x).exists() for x in others):
        raise FileExistsError(f"{folder} holds another command's results. Choose another --out.")
    check_page(page, OF_CONCEPTS)
    for each in outputs:
        writing.check_free(each, overwrite)
    loaded = load_model(model, said)
    config, report = _inputs.with_own(said, loaded.data), progress or stages.silent
    _inputs.spare(outputs, loaded, config)
    # A shortcut often lies at the edge.
    how = loaded.preprocessing.replace(framing=said.framing or "whole", crop_fraction=1.0)
    loaded = loaded.replace(preprocessing=how, task=None, tap="backbone")
    dataset = _inputs.opened(config, progress)
    dataset = _inputs.read(_inputs.for_training(dataset), loaded)
    head = None if units else concept_head(loaded.layers())
    if head is None and len(dataset) < 2:
        raise ValueError("Concepts are learned from what images share. Give two or more images.")
    grids = patches.of(loaded.layers(), dataset, stages.counting(progress, "embedding"))
    past = loaded.provenance()
    if head is None:
        report(stages.Progress("learning"))
        head = learning.learn(grids, units or learning.UNITS, seed)
        past |= Provenance.of(unlabelled=dataset)
    else:
        notes.tell(f"{loaded.name} has concepts, which are kept. [--units N, to learn new ones]")
    found = survey.of(head, grids, dataset.labels, stages.counting(progress, "surveying"))
    rows = [_row(each, dataset) for each in found.concepts]
    report(stages.Progress("drawing"))
    shown = np.unique([row for x in found.concepts for row, _, _ in x.examples]).astype(int)
    # The folder knows its own preprocessing.
    command = next_fit(folder, folder, _inputs.without(config, *OF_PREPROCESSING))
    command += ["--labels", "labels.csv"] * bool((dataset.labels < 0).all())
    gallery = gallery_of(head, found, dataset, shown)
    about = _photos.about(config, loaded, dataset)
    html = concepts_page(about, _photos.of(dataset.take(shown)), gallery, command)
    # No earlier page may stay beside new concepts.
    for each in (page, table):
        each.unlink(missing_ok=True)
    network = with_concepts(loaded.layers(), head)
    loaded.replace(network=network, provenance=lambda: past).save(file)
    cells = ([writing.text_cell(x) if type(x) is str else x for x in row.values()] for row in rows)
    writing.write_text(table, ",".join(rows[0]) + "\r\n" + "".join(map(_tables.line, cells)))
    writing.write_text(page, html)
    return rows


def gallery_of(
    head: ConceptHead, found: survey.Survey, dataset: Dataset, shown: np.ndarray
) -> Gallery:
    return Gallery(_key(head), head.removed, found.concepts, shown, dataset.class_name)


def _key(head: ConceptHead) -> str:
    """A browser keeps the names of these concepts under it, for all pages."""
    return hashlib.sha256(head.dictionary.numpy().tobytes()).hexdigest()[:16]


def _row(concept: survey.Concept, dataset: Dataset) -> dict[str, Any]:
    row: dict[str, Any] = {"concept": concept.number, "images": len(concept.rows)}
    if concept.label is None or concept.weight is None:
        return row
    weight = max(0.0, round(concept.weight, 4))
    return row | {"label": dataset.class_name(concept.label) if weight else "", "weight": weight}


@locks.holding("out")
def explain(
    model: PathLike,
    images: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    progress: stages.Report | None = None,
) -> Results:
    """Tells which concepts pushed the label of each image up or down, and shows where.

    Args:
        model: A classifier that `fit` has put on a folder from `concepts`.
        images: Image files, or folders of them. There may be 200.
        out: An `.html` file for the page.
        progress: Called with a `Progress` as features are computed.

    Returns:
        For each image its `path`, the columns of `predict`, and the label's `logit`. That is the
        sum of `base`, which is the logit of an average image, of the `concepts`, a dict of each
        one's push from the largest on, and of what is `unexplained`.

    Example:
    >>> np.savez(data := folder / "few.npz", x_train=images, y_train=labels)
    >>> backbone.save(folder / "m.keras")
    >>> _ = kssl.runs.concepts(folder / "m.keras", data, folder / "concepts", units=4)
    >>> _ = kssl.runs.fit(folder / "concepts", data, folder / "fitted")
    >>> keras.utils.save_img(folder / "new.png", images[0], scale=False)
    >>> (row,) = kssl.runs.explain(folder / "fitted", folder / "new.png")
    >>> parts = [row["base"], *row["concepts"].values(), row["unexplained"]]
    >>> bool(np.isclose(sum(parts), row["logit"]))
    True
    """
    if out is not None:
        check_page(out)
    opened = _inputs.queries(images)
    if (count := sum(len(x) for _, x in opened)) > _MOST_TO_EXPLAIN:
        raise ValueError(
            f"It explains up to {_MOST_TO_EXPLAIN} images at once. Received {count:,}."
        )
    head, explainer = explainer_of(loaded := load_model(model))
    assert loaded.task is not None
    network, rows, explanations, photos = patch_network(loaded.network), [], [], []
    for name, some in opened:
        dataset = _inputs.read_query(name, some, loaded.preprocessing)
        grids = patches.of_images(network, dataset.images)
        paths = _inputs.paths_of(name, dataset)
        photos += _photos.of(dataset) if out is not None else []
        for path, each in zip(paths, explainer(grids), strict=True):
            order = [int(x) for x in np.argsort(-each.pushes) if abs(each.pushes[x]) > 0]
            parts = {x: float(getattr(each, x)) for x in ("logit", "base", "unexplained")}
            row = {"path": path, **loaded.task.row(each.output, (0, 0), False), **parts}
            rows.append({**row, "concepts": {x: float(each.pushes[x]) for x in order}})
            explanations.append(each)
            stages.counting(progress, "embedding")(len(rows), max(count, len(rows)))
    if out is not None:
        page = explanations_page(shareable(loaded.name), _key(head), photos, rows, explanations)
        writing.write_text(Path(out).expanduser(), page)
    return rows


def explainer_of(model: TrainedModel) -> tuple[ConceptHead, explaining.Explainer]:
    head = concept_head(model.layers())
    if head is None or model.tap != POOLED_PATCHES or not isinstance(model.task, Classify):
        steps = "`keras-ssl fit DIR DATA --labels FILE --out FITTED`, without --task or --tap"
        raise ValueError(
            f"{model.name} is no classifier on concepts. Make one with "
            + "`keras-ssl concepts MODEL DATA --out DIR`, and then " * (head is None)
            + f"{steps}."
        )
    return head, explaining.Explainer(head, model.network.get_layer(TASK))
