"""Writes the features of a set of images to a file, in bounded memory."""

import csv
import dataclasses
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl import diagnostics
from keras_ssl._base import checks, locks, stages, writing
from keras_ssl.backbones.internal import FEATURE_MAP, with_feature_map
from keras_ssl.data import ImageSet
from keras_ssl.evaluation.internal import cached_taps, largest_columns, stream_taps
from keras_ssl.runs import _pixels
from keras_ssl.runs._jobs import _tables
from keras_ssl.runs._jobs._request import Request, origin_of_run
from keras_ssl.runs._jobs._scoring import PathLike
from keras_ssl.zoo.internal import rendering_of

_ROWS_PER_BATCH = 256


@dataclasses.dataclass
class _Table:
    count: int
    # Empty for images that come from no files.
    paths: Sequence[str]
    columns: np.ndarray
    # Of a feature map, a batch has a row for each place of each image.
    batches: Iterable[np.ndarray]
    grid: Sequence[int]


@locks.holding("out")
def embed(
    model: PathLike,
    data: PathLike | None,
    out: PathLike,
    *,
    tap: str = "backbone",
    dims: int | None = None,
    image_size: int | Sequence[int] | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> tuple[int, int]:
    """Writes one row of features for each readable image: the training split, then the test split.

    Args:
        model: Anything that `kssl.zoo.load` takes.
        data: Any source that `kssl.data.load` takes. Images are brought to the model's size.
            `None` is a run's own data, and otherwise the bundled sample.
        out: An `.npz`, which gets `features`, `columns` and, for files, `paths`; or a `.csv`.
        tap: The tap to write. `"feature_map"` needs an `.npz`, whose `features` are then
            (rows, height, width, channels).
        dims: Keep only this many features, those with the largest expected activation on this data.
        image_size: A side, or (height, width), in place of the model's own size.
        overwrite: Replace `out` if it exists.
        progress: Called with a `Progress` after each batch.
        **reading: As for `evaluate`.

    Returns:
        The number of rows, and of features or channels.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> kssl.runs.embed(folder / "m.keras", None, folder / "features.npz", dims=4)
    (7000, 4)
    """
    path = Path(out).expanduser()
    write = _WRITERS[checks.choice("file ending", path.suffix.lower(), _WRITERS)]
    if tap == FEATURE_MAP and write is not _write_npz:
        raise ValueError(f"A {tap} is a grid, which a CSV cannot hold. Choose an .npz for {out}.")
    writing.check_free(path, overwrite)
    request = Request(data, None, image_size, reading, progress)
    # With all its taps, a head can use the features that are stored for its backbone.
    encoder = request.encoder(model)
    if checks.choice("tap", tap, [*encoder.output, FEATURE_MAP]) not in encoder.output:
        encoder = with_feature_map(encoder)
    *grid, width = encoder.output[tap].shape[1:]
    if dims is not None:
        checks.integer("dims", dims, maximum=width)
    images = request.images(request.origin(origin_of_run(model)), rendering_of(encoder))
    _pixels.check_range(encoder, images.x_train)
    count = sum(len(x) for x in (images.x_train, images.x_test) if x is not None)
    report = stages.counting(progress, "embedding")
    found = (
        _streamed(encoder, tap, images, count, report)
        if grid
        else _cached(encoder, tap, images, str(model), count, report)
    )
    batches = (batch.reshape(-1, width) for batch in found)
    table = _Table(count, images.train_paths + images.test_paths, np.arange(width), batches, grid)
    with writing.atomic(path) as partial, tempfile.TemporaryFile(dir=path.parent) as spill:
        if dims is not None:
            # The ranking needs every row, so the rows wait on disk.
            activation, sizes = np.zeros(width), []
            for batch in batches:
                activation += diagnostics.expected_activation(batch) * len(batch)
                sizes.append(spill.write(batch.tobytes()))
            spill.seek(0)
            table.columns = largest_columns(activation, dims, "dims")
            again = (np.frombuffer(spill.read(size), "float32") for size in sizes)
            table.batches = (batch.reshape(-1, width)[:, table.columns] for batch in again)
        write(partial, table)
    return count, len(table.columns)


def _cached(
    encoder: keras.Model,
    tap: str,
    images: ImageSet,
    name: str,
    count: int,
    report: Callable[[int, int], None],
) -> Iterator[np.ndarray]:
    done = 0

    def of_all(computed: int, missing: int) -> None:
        report(done - missing + computed, count)

    for split in (x for x in (images.x_train, images.x_test) if x is not None and len(x)):
        done += len(split)
        rows = cached_taps(encoder, split, [tap], name=name, report=of_all)[tap]
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            yield np.array(rows[start : start + _ROWS_PER_BATCH])


def _streamed(
    encoder: keras.Model, tap: str, images: ImageSet, count: int, report: Callable[[int, int], None]
) -> Iterator[np.ndarray]:
    """Feature maps are too large for the cache."""
    done = 0
    for split in (x for x in (images.x_train, images.x_test) if x is not None):
        for _, outputs in stream_taps(encoder, split, np.arange(len(split))):
            batch = outputs[tap]
            done += len(batch)
            report(done, count)
            yield batch


def _write_npz(path: Path, table: _Table) -> None:
    shape = (table.count, *table.grid, len(table.columns))
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    small = {"columns": table.columns, **({"paths": np.array(table.paths)} if table.paths else {})}
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("features.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for batch in table.batches:
                member.write(batch.astype("<f4").tobytes())
        for name, array in small.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _write_csv(path: Path, table: _Table) -> None:
    names: Iterator[str | int] = iter(
        map(_tables.path_cell, table.paths) if table.paths else range(table.count)
    )
    with _tables.opened(path) as file:
        csv.writer(file).writerow(
            ["path" if table.paths else "row", *(f"f{i}" for i in table.columns)]
        )
        # Always in quotes, since some spreadsheets split at semicolons.
        first_cell = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=",")
        for batch in table.batches:
            for row in batch.tolist():
                first_cell.writerow([next(names)])
                file.write(",".join(f"{value:.9g}" for value in row) + "\r\n")


_WRITERS = {".npz": _write_npz, ".csv": _write_csv}
