"""Accuracy and retrieval against bytes an image: the heads on DINOv2, PCA and the dense features.

Usage: python -m benchmarks.zoo.codes DATA

DATA is the folder that `python -m benchmarks.zoo` takes. It needs the extra `hub`.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from benchmarks.shared import pinned, record
from benchmarks.zoo import sets

HEADS = {
    "Top-k": ("imagenette-dinov2-topk", "code"),
    "Non-negative": ("imagenette-dinov2-nonneg", "projection"),
}
# The rows before this one are those that kNN learns from.
DATA = {"Imagenette": ("imagenette", 9469), "CIFAR-10": ("cifar10_tenth.npz", 4000)}
BUDGETS = (12, 24, 48, 96)
# Two for its place, and one for its value.
BYTES_AN_ENTRY = 3


def embedded(entry: str, tap: str, data: Path) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        kssl.runs.embed(entry, data, Path(folder, "a.npz"), tap=tap, **pinned.CENTRE)
        return np.load(Path(folder, "a.npz"))["features"]


def in_bytes(x: np.ndarray) -> np.ndarray:
    """A cosine ignores a row's scale, so that need not be stored."""
    return np.rint(127 * x / np.abs(x).max(axis=1, keepdims=True).clip(1e-12))


def largest(x: np.ndarray, count: int) -> np.ndarray:
    kept = x.copy()
    np.put_along_axis(kept, np.argsort(x, axis=1)[:, :-count], 0, axis=1)
    return kept


def codes(
    data: Path, dense: np.ndarray, photos: np.ndarray
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Like the heads, PCA is fitted to the training photos alone."""
    mean = photos.mean(axis=0)
    axes = np.linalg.svd(photos - mean, full_matrices=False).Vh
    sparse = {name: embedded(*head, data) for name, head in HEADS.items()}
    for size in BUDGETS:
        yield "PCA", size, in_bytes((dense - mean) @ axes[:size].T)
        for name, x in sparse.items():
            yield name, size, in_bytes(largest(x, size // BYTES_AN_ENTRY))
    yield "Dense", dense.shape[1], in_bytes(dense)
    yield "Dense", dense[0].nbytes, dense


def main(folder: Path) -> None:
    paths = {name: sets.path(folder, file) for name, (file, _) in DATA.items()}
    dense = {name: embedded(HEADS["Top-k"][0], "backbone", path) for name, path in paths.items()}
    photos, rows = dense["Imagenette"][: DATA["Imagenette"][1]], []
    for name, (_, cut) in DATA.items():
        images = kssl.data.load(paths[name], image_size=32)
        y = np.concatenate([x for x in (images.y_train, images.y_test) if x is not None])
        for code, size, x in codes(paths[name], dense[name], photos):
            knn = kssl.evaluation.knn(x[:cut], y[:cut], x[cut:], y[cut:])
            found = kssl.evaluation.retrieval(x[cut:], y[cut:])["precision"]
            rows.append({"data": name, "code": code, "bytes": size, "knn": knn, "precision": found})
            print(json.dumps(rows[-1]), flush=True)
    record.write("codes", "python -m benchmarks.zoo.codes DATA", runs=rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
