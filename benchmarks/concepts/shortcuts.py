"""Plants a mark, looks for it among the concepts, and removes them. It also tests explanations.

In training, every photo of one class has the mark, and in the test every photo of the others. In
place of a person, a concept among the first ten is ticked if most of it lies on the mark.

Usage: python -m benchmarks.concepts.shortcuts SETS [SET MARK...]
"""

import sys
import tempfile
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np
from PIL import Image

from benchmarks.concepts.marks import MARKS, planted
from benchmarks.concepts.reading import MODEL, read
from benchmarks.shared import photo_sets, record
from keras_ssl._concepts import patches, removal
from keras_ssl._concepts.explaining import SHOWN_STRENGTH
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.models.internal import concept_head, patch_network
from keras_ssl.runs._concepts import explainer_of
from keras_ssl.zoo.internal import load_model

MARKED = {"trash": "glass", "flowers": "roses"}
# Flowers are so easy to tell apart that a small mark costs them only a few points.
SIZES = {"trash": 1, "flowers": 1.6}
TRAINING, TESTING, EXPLAINED, FIRST, GREY = 300, 200, 100, 10, 127


def write(root: Path, mark: str | None, out: Path) -> dict[str, Image.Image]:
    """Class folders in `train` and `test`. Returns the masks of the training photos' marks."""
    train = [(root / "photos" / x, label) for x, label in photo_sets.truth(root)[:TRAINING]]
    test = sorted((root / "test").glob("*/*"), key=lambda file: file.name)[:TESTING]
    masks = {}
    for split, rows in (("train", train), ("test", [(x, x.parent.name) for x in test])):
        for file, label in rows:
            (target := out / split / label / file.name).parent.mkdir(parents=True, exist_ok=True)
            if mark and (label == MARKED[root.name]) == (split == "train"):
                photo, mask = planted(Image.open(file), mark, int(file.stem), SIZES[root.name])
                photo.save(target, quality=95)
                masks |= {f"{label}/{file.name}": mask} if split == "train" else {}
            else:
                target.symlink_to(file.resolve())
    return masks


def accuracy(folder: Path, without: list[int] = ()) -> float:
    """From the stored patches, which gives what `predict` does without another pass."""
    fitted = folder / "fitted"
    kssl.runs.fit(
        folder / "concepts", folder / "train", fitted, without_concepts=without, overwrite=True
    )
    dataset, grids = read(model := load_model(fitted), folder / "test")
    guesses = explainer_of(model)[1].logits(patches.pooled(grids)).argmax(axis=1)
    return float(
        np.mean(np.array(model.task.classes)[guesses] == [*map(dataset.label, range(len(dataset)))])
    )


def shares_on_the_mark(folder: Path, masks: dict[str, Image.Image]) -> np.ndarray:
    dataset, grids = read(model := load_model(folder / "concepts"), folder / "train")
    rows = [row for row, name in enumerate(dataset.ids) if name in masks]
    energy = concept_head(model.network).codes(grids[rows]) ** 2
    small = (masks[dataset.ids[x]].resize(grids.shape[2:0:-1], Image.Resampling.BOX) for x in rows)
    return energy[np.array(list(small)) > 0].sum(axis=0) / np.maximum(energy.sum((0, 1, 2)), 1e-9)


def faithfulness(folder: Path) -> dict:
    """The top concept's patches, as the page lights them, are painted grey. So are random ones."""
    dataset, grids = read(model := load_model(folder / "fitted"), folder / "test")
    explainer, generator, wins = explainer_of(model)[1], np.random.default_rng(0), []
    network = patch_network(model.network)
    rows = sample_rows(np.arange(len(dataset)), EXPLAINED)
    for row, each in zip(rows, explainer(grids[rows]), strict=True):
        top, image = each.codes[..., each.pushes.argmax()], dataset.images[row]
        lit = top >= SHOWN_STRENGTH * top.max()
        masks = lit, generator.permutation(lit.ravel()).reshape(lit.shape)
        hidden = [
            np.where(removal.covered(x, image.shape[:2])[..., None], GREY, image) for x in masks
        ]
        painted = patches.pooled(patches.of_images(network, np.stack(hidden)))
        # Left out of the mean, without another pass.
        dropped = np.stack([grids[row][~x].mean(axis=0) for x in masks])
        wins.append([np.less(*explainer.logits(x)[:, each.label]) for x in (painted, dropped)])
    return dict(zip(("painted", "dropped"), np.mean(wins, axis=0).tolist(), strict=True))


def case(root: Path, mark: str | None, folder: Path) -> dict:
    masks = write(root, mark, folder)
    order = [x["concept"] for x in kssl.runs.concepts(MODEL, folder / "train", folder / "concepts")]
    found = {"set": root.name, "mark": mark, "seed": 0, "accuracy": accuracy(folder)}
    if mark is None:
        return found | {"faithful": faithfulness(folder)}
    is_mark = shares_on_the_mark(folder, masks) > 0.5
    ticked = [x for x in order[:FIRST] if is_mark[x]]
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_mark))[: len(ticked)]
    return found | {
        "ranks": [order.index(x) + 1 for x in ticked],
        "removed": accuracy(folder, ticked),
        "random": accuracy(folder, others.tolist()),
    }


def main(sets: str, only: str | None = None, *marks: str) -> None:
    for name in [only] if only else MARKED:
        for mark in marks or (None, *MARKS):
            with tempfile.TemporaryDirectory() as scratch:
                row = case(Path(sets, name), mark, Path(scratch))
            print(row, flush=True)
            record.update(
                "shortcuts", "python -m benchmarks.concepts.shortcuts SETS", row, "set", "mark"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
