"""Finds the copies that `sets` planted among photos, beside a perceptual hash.

Usage: python -m benchmarks.curation.duplicates WORK
"""

import sys
from pathlib import Path

import keras_ssl as kssl

# isort: split

import imagehash
import numpy as np
from PIL import Image
from scipy.sparse import csgraph

from benchmarks.curation import sets
from benchmarks.shared import pinned, record

# The size at which `explore` has the images for each encoder.
SIZES = {"dinov2": 224, "zoo": 32}


def scores(groups: np.ndarray, photos: sets.Photos) -> dict:
    """Over pairs of images. A copy that the data had already counts as a mistake."""
    found = np.triu((groups[:, None] == groups) & (groups >= 0), 1)
    true = np.triu(photos.originals[:, None] == photos.originals, 1)
    hits = (found & true).any(axis=0)
    return {
        "precision": (found & true).sum() / found.sum(),
        "recall": (found & true).sum() / true.sum(),
        "recall_by_kind": {x: hits[photos.kinds == i].mean() for i, x in enumerate(sets.KINDS)},
    }


def differing_bits(photos: sets.Photos) -> np.ndarray:
    bits = np.array([imagehash.phash(Image.open(x)).hash.ravel() for x in photos.files], "float32")
    return bits @ (1 - bits.T) + (1 - bits) @ bits.T


def by_hash(work: Path) -> dict:
    """With the threshold that has the best F1 on the set for tuning."""
    tuning, test = sets.photos(work, "tuning"), sets.photos(work, "test")

    def at(most: int, distances: np.ndarray, photos: sets.Photos) -> dict:
        return scores(csgraph.connected_components(distances <= most)[1], photos)

    distances = differing_bits(tuning)
    tried = {most: at(most, distances, tuning) for most in range(0, 22, 2)}
    best = min(tried, key=lambda most: 1 / tried[most]["precision"] + 1 / tried[most]["recall"])
    return {"encoder": "phash", "most_bits": best, **at(best, differing_bits(test), test)}


def main(work: Path) -> None:
    photos, rows = sets.photos(work, "test"), []
    for encoder, size in SIZES.items():
        features = sets.features(work, "test", encoder)
        pixels = kssl.data.load(work / "test", image_size=size, **pinned.CENTRE).x_train
        for images in (pixels, None):
            groups, _ = kssl.curation.duplicates(features, images)
            rows.append(
                {"encoder": encoder, "pixels": images is not None, **scores(groups, photos)}
            )
    record.write(
        "duplicates",
        "python -m benchmarks.curation.duplicates WORK",
        seed=0,
        images=len(photos.files),
        copies=int(np.sum(photos.kinds >= 0)),
        rows=[*rows, by_hash(work)],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
