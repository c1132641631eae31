"""Writes the features of a set of images to a file, in bounded memory."""

import csv
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import checks, locks, stages, writing
from keras_ssl._base.settings import PathLike
from keras_ssl.backbones.internal import MAPS, with_map
from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import inference_batch_size, most_explaining, run_encoder
from keras_ssl.runs import _inputs, _tables
from keras_ssl.zoo.internal import TrainedModel, load_model

_ROWS_PER_BATCH = 256


@locks.holding("out")
def embed(
    model: PathLike,
    data: PathLike | None,
    out: PathLike,
    *,
    tap: str = "backbone",
    dims: int | None = None,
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
        dims: Keep only this many features, those that together explain most of this data.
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
    is_csv = checks.choice("file ending", path.suffix.lower(), (".npz", ".csv")) == ".csv"
    if tap in MAPS and is_csv:
        raise ValueError(f"A {tap} is a grid, which a CSV cannot hold. Choose an .npz for {out}.")
    writing.check_free(path, overwrite)
    said = _inputs.given(reading, data=data)
    loaded = load_model(model, said)
    config = _inputs.with_own(said, loaded.data)
    _inputs.spare([path], loaded, config)
    if checks.choice("tap", tap, [*loaded.taps, *MAPS]) not in loaded.taps:
        loaded = loaded.replace(network=with_map(loaded.layers(), tap))
    *grid, width = loaded.network.output[tap].shape[1:]
    if dims is not None:
        checks.integer("dims", dims, maximum=width)
    dataset = _inputs.images(config, loaded, progress)
    batches = (x.reshape(-1, width) for x in _batches(loaded, tap, dataset, progress))
    columns, paths = np.arange(width), dataset.ids.tolist() if dataset.source.has_files else []
    with writing.atomic(path) as partial, tempfile.TemporaryFile(dir=path.parent) as spill:
        if dims is not None:
            # The ranking needs every row, so the rows wait on disk.
            sizes = [spill.write(batch.tobytes()) for batch in batches]

            def again() -> Iterator[np.ndarray]:
                spill.seek(0)
                return (np.frombuffer(spill.read(x), "float32").reshape(-1, width) for x in sizes)

            columns = most_explaining(again, dims)
            batches = (batch[:, columns] for batch in again())
        if is_csv:
            _write_csv(partial, batches, columns, paths)
        else:
            small = {"columns": columns, **({"paths": np.array(paths)} if paths else {})}
            _write_npz(partial, batches, (len(dataset), *grid, len(columns)), small)
    return len(dataset), len(columns)


def _batches(
    model: TrainedModel, tap: str, dataset: Dataset, progress: stages.Report | None
) -> Iterator[np.ndarray]:
    if len(model.network.output[tap].shape) == 2:
        rows = model.embed(dataset, [tap], progress)[tap]
        yield from (rows[i : i + _ROWS_PER_BATCH] for i in range(0, len(rows), _ROWS_PER_BATCH))
        return
    # Feature maps are too large for the cache.
    size = inference_batch_size(model.preprocessing.shape)
    for start in range(0, len(dataset), size):
        yield run_encoder(model.network, dataset.images[start : start + size])[tap]
        stages.counting(progress, "embedding")(min(start + size, len(dataset)), len(dataset))


def _write_npz(
    path: Path, batches: Iterable[np.ndarray], shape: tuple[int, ...], small: dict[str, Any]
) -> None:
    with path.open("wb") as handle:
        np.savez(handle, **small)
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    with (
        zipfile.ZipFile(path, "a") as zipped,
        zipped.open("features.npy", "w", force_zip64=True) as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(batch.astype("<f4").tobytes() for batch in batches)


def _write_csv(
    path: Path, batches: Iterable[np.ndarray], columns: np.ndarray, paths: Sequence[str]
) -> None:
    with _tables.opened(path) as file:
        csv.writer(file).writerow(["path" if paths else "row", *(f"f{i}" for i in columns)])
        # Always in quotes, since some spreadsheets split at semicolons.
        first_cell = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=",")
        for number, row in enumerate(row for batch in batches for row in batch.tolist()):
            first_cell.writerow([_tables.path_cell(paths[number]) if paths else number])
            file.write(",".join(f"{value:.9g}" for value in row) + "\r\n")
