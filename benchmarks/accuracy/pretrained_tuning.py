"""Compares recipes for a pretrained student of DINOv2-small, on held-out training photos.

Each SET is laid out as `shared/photo_sets.py` says, and its `test` is not read. The student trains
on the first 700 photos. Labels for 100 of those are drawn 20 times and spread over the others, and
each classifier is scored on the last 300. Sets run side by side, on one core each. Candidates that
the result file holds already are skipped.

Usage: python -m benchmarks.accuracy.pretrained_tuning WORK SET... [--only NAME...]
"""

import os

os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")

import dataclasses
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras_ssl as kssl

# isort: split

import filelock
import keras
import numpy as np
from keras import ops
from PIL import Image

from benchmarks.shared import options, photo_sets, record
from keras_ssl._backend import devices
from keras_ssl.transfer import _heads, _spreading

TRAINED_ON, DRAWS, BATCH_SIZE, SIDE = 700, 20, 32, 224


class Mixup(kssl.models.Distillation):
    """Blends each view and its target with those of the next image (Zhang et al., 2018)."""

    @staticmethod
    def _mixed(x):
        shares = np.linspace(0, 0.5, BATCH_SIZE, dtype="float32")[: x.shape[0]]
        return x + (ops.roll(x, 1, axis=0) - x) * shares.reshape(-1, *[1] * (len(x.shape) - 1))

    def forward(self, views, training):
        return super().forward(list(map(self._mixed, views)), training)

    def objective(self, outputs, labels):
        return super().objective(
            [{**x, "teacher": self._mixed(x["teacher"])} for x in outputs], None
        )


def cube_root(p, z):
    """Of each principal component's squared error, so that the weak ones count too."""
    return ops.mean((ops.mean(ops.square(p - z), axis=0) + 1e-4) ** (1 / 3))


def token(taught: dict) -> np.ndarray:
    return taught["token"]


def token_and_patches(taught: dict) -> np.ndarray:
    return np.concatenate([taught["token"], taught["patches"]], axis=1)


def components(taught: dict) -> np.ndarray:
    x = taught["token"] - taught["token"].mean(axis=0)
    return x @ np.linalg.svd(x, full_matrices=False)[2].T / x.std()


@dataclasses.dataclass(frozen=True)
class Candidate:
    steps: int = 250
    side: int = SIDE
    view: int = 192
    frozen: str | None = "P3"
    rate: float = 1e-3
    crop: float = 0.4
    jitter: float = 0.0
    target: object = token
    loss: object = None
    method: type = kssl.models.Distillation


CANDIDATES = {
    "First guess": Candidate(),
    "No training": Candidate(steps=0),
    "Target: class token and mean patch": Candidate(target=token_and_patches),
    "Loss: cube root of each component's error": Candidate(target=components, loss=cube_root),
    "Mixup": Candidate(method=Mixup),
    "Views of 128 pixels, images of 160": Candidate(side=160, view=128),
    "Views of 224 pixels, images of 256": Candidate(side=256, view=224),
    "All layers move": Candidate(frozen=None),
    "Frozen up to stride 16": Candidate(frozen="P4"),
    "Rate 0.0003": Candidate(rate=3e-4),
    "Rate 0.003": Candidate(rate=3e-3),
    "Frozen up to stride 16, views of 224, images of 256": Candidate(
        side=256, view=224, frozen="P4"
    ),
    "Frozen up to stride 16, 750 steps": Candidate(750, frozen="P4"),
}


def photos(folder: Path, side: int) -> np.ndarray:
    opened = (Image.open(folder / "photos" / name) for name, _ in photo_sets.truth(folder))
    return np.stack([x.convert("RGB").resize((side, side), Image.BICUBIC) for x in opened])


def teachers_features(folder: Path, work: Path) -> dict:
    if not (file := work / f"{folder.name}.npz").exists():
        teacher = kssl.backbones.pretrained("dinov2-small")
        patches = keras.layers.GlobalAveragePooling2D()(teacher.pyramid_outputs["P4"])
        both = keras.Model(teacher.input, {"token": teacher.output, "patches": patches})
        np.savez(file, **kssl.evaluation.features(both, photos(folder, SIDE)[:TRAINED_ON]))
    return dict(np.load(file))


def scores(x: np.ndarray, y: np.ndarray, teacher: np.ndarray) -> dict[str, float]:
    """Of a linear head on the 100 labels, and of one on the spread labels too."""
    found = {"labels": [], "spread": []}
    for seed in range(DRAWS):
        rows, rest = np.split(np.random.default_rng(seed).permutation(TRAINED_ON), [100])
        guessed = _spreading.Unlabelled(teacher[rest], teacher).classes(rows, y[rows])
        taught = {"labels": (rows, y[rows]), "spread": ([*rows, *rest], [*y[rows], *guessed])}
        for name, (some, classes) in taught.items():
            head = _heads.Linear.fit(x[some], np.array(classes), y.max() + 1)
            found[name].append(np.mean(head(x[TRAINED_ON:]).argmax(axis=1) == y[TRAINED_ON:]))
    return {name: round(float(np.mean(each)), 4) for name, each in found.items()}


def tried(recipe: Candidate, folder: Path, work: Path) -> dict:
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(precision := devices.find().best_precision())
    taught, images = teachers_features(folder, work), photos(folder, recipe.side)
    target = recipe.target(taught)
    backbone = kssl.backbones.pretrained(
        "mobilenetv4-small", images.shape[1:], frozen=recipe.frozen
    )
    colours = {"jitter_probability": recipe.jitter, "grayscale_probability": 0}
    views = kssl.layers.Augmenter(recipe.view, crop_area=(recipe.crop, 1), **colours)
    model = recipe.method(backbone, kssl.layers.Projector(target.shape[1:]), (), views, target)
    if recipe.loss:
        # The errors of a random head would teach the backbone to give zeros.
        model.projectors[0].set_weights([0 * x for x in model.projectors[0].get_weights()])
    began = time.process_time()
    if recipe.steps:
        rate = kssl.optimizers.WarmupDecay(recipe.rate, recipe.steps, recipe.steps // 10, "linear")
        model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), recipe.loss)
        model.fit(images[:TRAINED_ON], None, BATCH_SIZE, verbose=0, steps_per_epoch=recipe.steps)
    found = {"seed": 0, "precision": precision, "core_seconds": round(time.process_time() - began)}
    y = np.unique([label for _, label in photo_sets.truth(folder)], return_inverse=True)[1]
    taps = kssl.evaluation.features(model.encoder, images)
    return found | {tap: scores(x, y, taught["token"]) for tap, x in taps.items()}


def try_all(folder: Path, work: Path, names: list[str], command: str) -> None:
    done = {(x["name"], x["set"]) for x in record.runs_so_far("pretrained_tuning")}
    for name in (name for name in names if (name, folder.name) not in done):
        settings = {k: getattr(x, "__name__", x) for k, x in vars(CANDIDATES[name]).items()}
        print(folder.name, name, found := tried(CANDIDATES[name], folder, work), flush=True)
        row = {"name": name, "set": folder.name, "settings": settings, **found}
        with filelock.FileLock(work / "lock"):
            record.update("pretrained_tuning", command, row, "name", "set")
        keras.backend.clear_session()


def main() -> None:
    parser = options.parser("accuracy.pretrained_tuning", __doc__)
    parser.add_argument("work", type=Path, help="a folder for the teacher's features")
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", choices=CANDIDATES, metavar="NAME")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    shared = given.work, given.only or list(CANDIDATES), f"{parser.prog} WORK SET..."
    with ProcessPoolExecutor(record.cores(), multiprocessing.get_context("spawn")) as pool:
        for job in [pool.submit(try_all, folder, *shared) for folder in given.sets]:
            job.result()


if __name__ == "__main__":
    main()
