"""Whether one unit of a code stands for one kind of thing in street scenes.

Each code learns from the photos of `streets`. For each class, the unit with the best average
precision on the 20 masks is chosen, and scored on the patches of SPLIT. That is `val`, CamVid's
every fourth validation frame with `val_masks`, on which the default was chosen, or `test`.

Usage: python -m benchmarks.concepts.codes SETS SPLIT
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import keras_ssl as kssl

# isort: split

import keras
import numpy as np
from PIL import Image
from sklearn.metrics import average_precision_score

from benchmarks.concepts.reading import MODEL, read
from benchmarks.shared import record
from keras_ssl._concepts import learning
from keras_ssl._concepts.learning import ACTIVE, NEIGHBOURS, UNITS
from keras_ssl._maths import arrays
from keras_ssl.zoo.internal import load_model

SEEDS, CLASSES = range(3), 11
Code = Callable[[np.ndarray], np.ndarray]


class Coding(kssl.models.SimCLR):
    """The contrastive loss on a head's sparse tap, and the error of a linear reconstruction."""

    contrastive, reconstruction = 1.0, 0.0

    def build(self, input_shape: tuple) -> None:
        super().build(input_shape)
        self.decoder = keras.layers.Dense(input_shape[-1], kernel_initializer="zeros")
        self.decoder.build((None, UNITS))

    def objective(self, outputs: list, _: None) -> dict:
        codes = [view.get("code", view["projection"]) for view in outputs]
        error = keras.ops.mean((self.decoder(codes[0]) - outputs[0]["backbone"]) ** 2)
        return {"both": self.contrastive * self.loss(*codes) + self.reconstruction * error}


class Candidates:
    """On one seed's sample of patches."""

    def __init__(self, grids: np.ndarray, seed: int) -> None:
        self.grids, self.seed = grids, seed
        x, self.owners = learning.sample(grids, seed)
        self.centre = x.mean(axis=0)
        self.z = self.standardized(x)
        self.centres = learning.centres(self.z, UNITS, seed)

    def standardized(self, x: np.ndarray) -> np.ndarray:
        return arrays.unit_rows(x - self.centre) * np.float32(x.shape[1] ** 0.5)

    @functools.cache  # noqa: B019
    def nearest(self, count: int = NEIGHBOURS) -> np.ndarray:
        return self.z[learning.pairs(self.z, self.owners, count, self.seed)]

    def adjacent(self) -> np.ndarray:
        generator, found = np.random.default_rng(self.seed), []
        for row in range(len(self.grids)):
            grid = self.grids[row]
            pairs = [np.stack([x[:-1], x[1:]], axis=2) for x in (grid, grid.swapaxes(0, 1))]
            pairs = np.concatenate([x.reshape(-1, 2, grid.shape[2]) for x in pairs])
            found.append(generator.choice(pairs, len(self.nearest()) // len(self.grids)))
        views = np.concatenate(found)
        return self.standardized(views.reshape(-1, views.shape[2])).reshape(views.shape)

    def trained(
        self, views: np.ndarray, is_top_k: bool = False, from_centres: bool = True, **weights: float
    ) -> Code:
        keras.utils.set_random_seed(self.seed)
        head = (
            kssl.layers.TopKProjector(ACTIVE, UNITS)
            if is_top_k
            else kssl.layers.NonNegProjector((UNITS,))
        )
        head.build(self.z.shape)
        if from_centres:
            (head.encoder if is_top_k else head).set_weights([self.centres.T, np.zeros(UNITS)])
        longer = {} if from_centres else {"rate": 3e-3, "epochs": 4}
        learning.train(head, views, self.seed, type("Weighted", (Coding,), weights), **longer)
        tap = "code" if is_top_k else "projection"
        return lambda x: sparse(head(self.standardized(x), return_taps=True)[tap])

    def principal(self) -> Code:
        axes = np.linalg.eigh(self.z.T @ self.z)[1][:, -UNITS:]
        return lambda x: self.standardized(x) @ np.hstack([axes, -axes])

    def cosines(self, x: np.ndarray) -> np.ndarray:
        return self.standardized(x) @ self.centres.T


def sparse(x: object) -> np.ndarray:
    return arrays.as_array(kssl.activations.top_k(keras.ops.relu(x), ACTIVE))


BASELINES: dict[str, Callable[[Candidates], Code]] = {
    "The default": lambda x: learning.learn(x.grids, seed=x.seed).codes,
    "Its start: the largest cosines to k-means centres": lambda x: lambda y: sparse(x.cosines(y)),
    "Top-k autoencoder": lambda x: x.trained(
        x.nearest(), True, False, contrastive=0, reconstruction=1
    ),
    "All cosines to k-means centres": lambda x: x.cosines,
    "PCA, with either sign": Candidates.principal,
}
VARIANTS: dict[str, Callable[[Candidates], Code]] = {
    "The default with `TopKProjector`": lambda x: x.trained(x.nearest(), is_top_k=True),
    "The default from random weights": lambda x: x.trained(x.nearest(), from_centres=False),
    "The default with 300 neighbours": lambda x: x.trained(x.nearest(300)),
    "The default with adjacent patches as positives": lambda x: x.trained(x.adjacent()),
    "The default with a reconstruction term": lambda x: x.trained(x.nearest(), reconstruction=1),
}


def labelled(model: object, photos: Path, masks: Path) -> tuple[np.ndarray, np.ndarray]:
    """Patches, each with the class of most of its pixels."""
    dataset, grids = read(model, photos)
    rows = [row for row, name in enumerate(dataset.ids) if (masks / name).exists()]

    def classes(name: str) -> np.ndarray:
        planes = np.float32(
            np.asarray(Image.open(masks / name)) == np.arange(CLASSES + 1)[:, None, None]
        )
        size = grids.shape[2:0:-1]
        return np.argmax([Image.fromarray(x).resize(size, Image.Resampling.BOX) for x in planes], 0)

    y = np.ravel([classes(dataset.ids[row]) for row in rows])
    return grids[rows].reshape(len(y), -1)[y < CLASSES], y[y < CLASSES]


def scored(code: Code, choosing: tuple, testing: tuple) -> dict:
    (a, known), (b, truth) = ((code(x), y) for x, y in (choosing, testing))
    precisions = []
    for kind in np.intersect1d(known, truth):
        unit = np.argmax([average_precision_score(known == kind, x) for x in a.T])
        precisions.append(average_precision_score(truth == kind, b[:, unit]))
    return {
        "mean_ap": float(np.mean(precisions)),
        "classes": len(precisions),
        "active": float(np.count_nonzero(b, axis=1).mean()),
        "dead": float(np.mean(~(a.any(axis=0) | b.any(axis=0)))),
    }


def main(sets: str, split: str) -> None:
    model = load_model(MODEL)
    root, rows = Path(sets, "streets"), []
    parts = ("photos", "masks"), (split, f"{split}_masks")
    both = [labelled(model, root / photos, root / masks) for photos, masks in parts]
    grids = read(model, root / "photos")[1][:]
    for seed in SEEDS:
        candidates = Candidates(grids, seed)
        for name, make in (BASELINES | (VARIANTS if split == "val" else {})).items():
            rows.append({"code": name, "seed": seed, **scored(make(candidates), *both)})
            print(rows[-1], flush=True)
    command = f"python -m benchmarks.concepts.codes SETS {split}"
    record.write(f"concept_codes_{split}", command, runs=rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
