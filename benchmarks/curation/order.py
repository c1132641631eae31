"""How good `fit`'s classifier and a linear probe are after 50 labels, by how those are chosen.

The page's own script runs in Chromium, and the true labels stand in for a person. Each draw takes
700 of a set's 1,000 photos to choose among. With SPLIT `val`, on which the page's rule was chosen,
the other 300 score the classifier. With `test`, 500 test photos do.

Usage: python -m benchmarks.curation.order SETS SPLIT
"""

import sys
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np

from benchmarks.shared import browser, record
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import open_dataset
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.report._explorer import for_adviser
from keras_ssl.zoo.internal import load_model

DRAWS, POOL, LABELS = range(10), 700, 50
SCRIPT = record.ROOT / "keras_ssl/report/templates/browsing/adviser.js"
LABELLING = """([data, truth, count]) => {
  const bytes = Int8Array.from(atob(data.features), (letter) => letter.charCodeAt(0));
  const adviser = new Adviser(Float32Array.from(bytes, (x) => x / 127), data.width, data.order);
  return Array.from({ length: count }, () => {
    const row = adviser.next(new Set()), isRight = adviser.suggest(row).label === truth[row];
    adviser.set(row, truth[row]);
    return [row, isRight];
  });
}"""


def features(model: object, count: int, **where: str) -> tuple[np.ndarray, np.ndarray]:
    dataset = open_dataset(DataConfig(**where))
    dataset = dataset.take(sample_rows(np.flatnonzero(~dataset.is_extra), count))
    x = model.embed(dataset := dataset.read(model.preprocessing), keep=True)["backbone"]
    return x, np.array([dataset.label(row) for row in range(len(dataset))])


def draw(page: object, photos: tuple, test: tuple | None, seed: int) -> dict:
    pool, rest = np.split(np.random.default_rng(seed).permutation(len(photos[1])), [POOL])
    (x, y), (others, truth) = (z[pool] for z in photos), test or (z[rest] for z in photos)

    def accuracy(rows: np.ndarray) -> dict:
        task = kssl.transfer.Classify().fit(x[rows], y[rows])
        guesses = np.array(task.classes)[task.predict(others).argmax(axis=1)]
        probe = kssl.evaluation.linear_probe(x[rows], y[rows], others, truth)
        return {"fit": float(np.mean(guesses == truth)), "probe": probe}

    given = [for_adviser(x, np.arange(POOL)), y.tolist(), LABELS]
    order, are_right = np.array(page.evaluate(LABELLING, given)).T
    chosen = {"page": order, "select": kssl.curation.select(x, LABELS), "random": np.arange(LABELS)}
    return {name: accuracy(rows) for name, rows in chosen.items()} | {"suggested": are_right.mean()}


def main(sets: str, split: str) -> None:
    model, rows = load_model("dinov2-small"), []
    with browser.page() as page:
        page.add_script_tag(path=SCRIPT)
        for name in ("trash", "flowers", "imagenette"):
            root, is_small = Path(sets, name), name != "imagenette"
            where = {"data": str(root / "photos"), "labels": str(root / "truth.csv")}
            photos = features(model, 1000, **(where if is_small else {"data": str(root / "train")}))
            folder = str(root / ("test" if is_small else "val"))
            test = features(model, 500, data=folder) if split == "test" else None
            own = [{"set": name, "seed": x, **draw(page, photos, test, x)} for x in DRAWS]
            rows += own
    command = f"python -m benchmarks.curation.order SETS {split}"
    record.write(f"label_order_{split}", command, runs=rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
