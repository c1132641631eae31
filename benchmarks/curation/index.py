"""Indexes a million vectors, and times all of curation on a small and a large part of them.

The vectors are the places of feature maps, since a million images would take days.

Usage: python -m benchmarks.curation.index WORK ENCODER
"""

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np

from benchmarks.shared import record

ROWS, QUERIES, K = 1_000_000, 200, 10
SIZES = (25_000, 100_000)


def timed(job: Callable, *arguments: object) -> tuple:
    began = time.perf_counter()
    return job(*arguments), time.perf_counter() - began


def vectors(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Unit rows in float32, and queries from the images after theirs."""
    stored = np.load(file)
    x = stored[:ROWS].astype("float32")
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-12)[:, None]
    return x, np.random.default_rng(0).permutation(stored[ROWS + 256 :])[:QUERIES].astype("float32")


def scan(x: np.ndarray, query: np.ndarray) -> np.ndarray:
    return np.argpartition(-(x @ query), K)[:K].copy()


def growth(x: np.ndarray) -> dict:
    sides = np.random.default_rng(0).normal(size=(x.shape[1], 10)).astype("float32")
    jobs = {
        "duplicates": kssl.curation.duplicates,
        "outliers": kssl.curation.outliers,
        "select": lambda x: kssl.curation.select(x, 50),
        "doubtful_labels": lambda x: kssl.curation.doubtful_labels(x, (x @ sides).argmax(axis=1)),
    }
    return {name: [round(timed(job, x[:n])[1], 2) for n in SIZES] for name, job in jobs.items()}


def main(work: str, encoder: str) -> None:
    x, queries = vectors(Path(work, f"places-{encoder}.npy"))
    index, seconds = timed(kssl.curation.Index, x)
    # One after the other, since each library's threads stay busy for a moment after a call.
    found, quick = zip(*(timed(index.search, query[None], K) for query in queries), strict=True)
    true, slow = zip(*(timed(scan, x, query) for query in queries), strict=True)
    row = {
        "encoder": encoder,
        "seed": 0,
        "shape": x.shape,
        "build_seconds": round(seconds),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "index_mib": index.nbytes // 2**20,
        "recall": np.mean([np.isin(a, b.rows) for a, b in zip(true, found, strict=True)]),
        "query_ms": round(1000 * np.median(quick), 2),
        "scan_ms": round(1000 * np.median(slow), 2),
        "sizes": SIZES,
        "seconds": growth(x),
    }
    record.update("index", "python -m benchmarks.curation.index WORK ENCODER", row, "encoder")


if __name__ == "__main__":
    main(*sys.argv[1:])
