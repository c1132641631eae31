"""Small real sets for the tasks, in one folder.

- `tiles` has MVTec's layout.
- `streets` has `photos`, `masks` for 20 of them, `test` and `test_masks`. The value 11 is ignored.
- `solar` has `photos`, `labels.csv` for 200 of them, `test`, and `truth.csv` for those too.
- `imagenette` has class folders in `train` and `val`.
- `trash` and `flowers` are as in `photo_sets.py`, with a `labels.csv` for 100 photos.
"""

import csv
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

SIDE, CLASSES = 112, 5


class Data(NamedTuple):
    task: str
    train: Path
    given: Mapping = {}
    # `None` if `train` has a test split.
    test: Path | None = None
    for_test: Mapping = {}


def tiles(sets: Path) -> Data:
    return Data("anomaly", sets / "tiles")


def streets(sets: Path) -> Data:
    root = sets / "streets"
    given = {"masks": root / "masks", "ignore": 11}
    return Data("segment", root / "photos", given, root / "test", {"masks": root / "test_masks"})


def solar(sets: Path) -> Data:
    root = sets / "solar"
    labels, truth = ({"labels": root / x} for x in ("labels.csv", "truth.csv"))
    return Data("regress", root / "photos", labels, root / "test", truth)


def mosaics(sets: Path, scratch: Path) -> Data:
    """Pictures of four photos each, whose labels are those photos' classes. None is used twice."""
    generator, folders = np.random.default_rng(0), {}
    for split, count in (("train", 200), ("val", 150)):
        classes = sorted((sets / "imagenette" / split).iterdir())[:CLASSES]
        photos = generator.permutation([x for each in classes for x in sorted(each.iterdir())])
        (folder := scratch / split).mkdir()
        rows = [("path", "labels")]
        for number, four in enumerate(photos[: 4 * count].reshape(-1, 4)):
            small = [np.asarray(Image.open(x).convert("RGB").resize((SIDE, SIDE))) for x in four]
            picture = np.vstack([np.hstack(small[:2]), np.hstack(small[2:])])
            Image.fromarray(picture).save(folder / f"{number}.png")
            rows.append((f"{number}.png", ";".join({x.parent.name for x in four})))
        with (table := scratch / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        folders[split] = folder, {"labels": table}
    return Data("multilabel", *folders["train"], *folders["val"])


def first_images(folder: Path, count: int, scratch: Path) -> Path:
    """A folder with copies of some, from all over."""
    files = sorted(x for x in folder.rglob("*") if x.is_file())
    (some := scratch / "some").mkdir(exist_ok=True)
    for number, file in enumerate(files[:: len(files) // count][:count]):
        shutil.copy(file, some / f"{number}{file.suffix}")
    return some
