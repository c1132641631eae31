"""Writes a page and tables about a set of images."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import checks, locks, stages, writing
from keras_ssl._base.settings import Labels, PathLike
from keras_ssl._concepts import patches, survey
from keras_ssl.curation.internal import MOST_TO_SELECT
from keras_ssl.data.internal import EXPLORED, Dataset
from keras_ssl.models.internal import CONCEPTS, concept_head
from keras_ssl.report.internal import (
    Code,
    Shown,
    check_page,
    explorer_page,
    rows_to_show,
)
from keras_ssl.runs import _inputs, _photos
from keras_ssl.runs._concepts import gallery_of
from keras_ssl.runs._curating import _findings, _labelling
from keras_ssl.runs._curating._findings import PAGE
from keras_ssl.runs._curating._searching import read_collection
from keras_ssl.zoo.internal import TrainedModel, load_model

# Hidden layers after a ReLU are sparse too, but by accident.
_SPARSE_TAPS = ("code", "projection")


@locks.holding("out")
def explore(
    model: PathLike,
    data: PathLike | None,
    out: PathLike,
    *,
    labels: Labels = None,
    tap: str = "backbone",
    to_label: int = 50,
    threshold: float | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> dict[str, int]:
    """Writes a page to label images in, which also shows near-copies, odd ones and doubtful labels.

    Args:
        model: Anything that `kssl.zoo.load` takes.
        data: As for `embed`, like `tap`, `progress` and `**reading`.
        out: A folder for `index.html`, `duplicates.csv`, `outliers.csv`, `to_label.csv` and, with
            labels, `doubtful_labels.csv`. Other files there are left alone.
        labels: A table or a class folder, in place of the data's own labels.
        to_label: How many images to list in `to_label.csv`, for labelling in another tool.
        threshold: As for `kssl.curation.duplicates`.
        overwrite: Replace those files if they exist. A table that was edited is never replaced.

    Returns:
        The numbers of `images`, of those `shown` on the page, of `duplicate_groups`, of those
        `across_splits`, of images that are `labelled`, of `doubtful_labels` (those that a probe
        would change) and of images `to_label`.

    Example:

    >>> np.savez(folder / "images.npz", x_train=np.concatenate([images, images[:1]]))
    >>> backbone.save(folder / "m.keras")
    >>> kssl.runs.explore(folder / "m.keras", folder / "images.npz", folder / "out")["images"]
    17
    """
    to_label = checks.integer("to_label", to_label, maximum=MOST_TO_SELECT)
    if threshold is not None:
        checks.number("threshold", threshold, maximum=1)
    folder = Path(out).expanduser()
    said = _inputs.given(reading, data=data, labels=labels)
    _check_folder(folder, overwrite)
    loaded = load_model(model, said)
    _inputs.spare([folder / name for name in _findings.TABLES], loaded, said)
    config, report = _inputs.with_own(said, loaded.data), progress or stages.silent
    dataset, every = read_collection(loaded, tap, said, progress)
    features = loaded.embed(dataset, [tap], progress, keep=True)[tap]
    report(stages.Progress("curating"))
    found = _findings.find(dataset, features, threshold, to_label)
    report(stages.Progress("drawing"))
    some = dataset.take(rows := rows_to_show(len(features), found))
    listed = np.append(rows, np.setdiff1d(found.spare_copies, rows)).astype(int)
    labelling = _labelling.of(folder, dataset, every, listed, len(rows))
    labelling["command"] = _labelling.command(folder, model, config)
    photos = _photos.of(some, spent=len(json.dumps(labelling)))
    shown = Shown(
        tap, rows, listed, features[rows], photos, _code(loaded, some, progress), labelling
    )
    about = _photos.about(config, loaded, dataset)
    tables = _findings.tables(dataset, found)
    # The work may have taken long enough for someone to save a table. The page is written first
    # and knows the old tables too, so that a stopped call leaves none that it does not know.
    marks = [*_check_folder(folder, overwrite), *map(_mark, tables.values())]
    writing.write_text(folder / PAGE, explorer_page(about, shown, found, marks))
    for name, content in tables.items():
        with writing.atomic(folder / name) as partial:
            partial.write_bytes(content)
    for name in set(_findings.TABLES) - tables.keys():
        # It is from an earlier call, which had labels.
        (folder / name).unlink(missing_ok=True)
    return {
        "images": len(features),
        "shown": len(shown.rows),
        "duplicate_groups": len(found.duplicates),
        "across_splits": sum(group.crosses_splits for group in found.duplicates),
        "labelled": int(np.sum(dataset.labels >= 0)),
        "doubtful_labels": len(found.likely_wrong),
        "to_label": len(found.to_label),
    }


def _check_folder(folder: Path, overwrite: bool) -> list[str]:
    """Returns the marks of the tables that are there."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose a folder for --out.")
    check_page(page := folder / PAGE, EXPLORED)
    writing.check_free(page, overwrite)
    known, marks = page.read_bytes()[:1024] if page.is_file() else b"", []
    for table in filter(Path.exists, (folder / name for name in _findings.TABLES)):
        marks.append(_mark(table.read_bytes()))
        if marks[-1].encode() not in known:
            state = "was changed since keras-ssl wrote it" if known else "exists"
            raise FileExistsError(
                f"{table} {state}, and may hold work of yours. Rename it, or choose another --out."
            )
    return marks


def _mark(table: bytes) -> str:
    """The page records one for each table, since people type their labels into those."""
    return hashlib.sha256(table).hexdigest()[:16]


def _code(model: TrainedModel, dataset: Dataset, progress: stages.Report | None) -> Code | None:
    """Its concepts, or else a tap that is mostly zeros, if the head has one."""
    if CONCEPTS in model.taps and (head := concept_head(model.network)):
        grids = patches.of(model.network, dataset, stages.counting(progress, "embedding"))
        labels = np.where(dataset.is_test, -1, dataset.labels)
        found = survey.of(head, grids, labels, stages.counting(progress, "surveying"))
        return Code(
            CONCEPTS, found.means, gallery_of(head, found, dataset, np.arange(len(dataset)))
        )
    for tap in (x for x in _SPARSE_TAPS if x in model.taps):
        z = model.embed(dataset, [tap])[tap]
        if z.min() >= 0 and 0 < np.count_nonzero(z) < z.size / 2:
            return Code(tap, z)
    return None
