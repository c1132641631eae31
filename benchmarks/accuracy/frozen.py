"""Heads on frozen DINOv2-small, from a folder of 2,000 CIFAR-10 images.

It needs the extra `hub`. The first run computes the features, and the others find them cached.
The images are the last of the training set; the head's optimizer was chosen on the first 2,000.

Usage: python -m benchmarks.accuracy.frozen cifar10.npz
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.shared import command, record

COUNT = 2000
FLAGS = "--backbone", "hf://facebook/dinov2-small", "--freeze-backbone", "--image-size", "112"


def main(data: str) -> None:
    arrays, rows = np.load(data), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pairs = zip(arrays["x_train"][-COUNT:], arrays["y_train"][-COUNT:], strict=True)
        for index, (image, label) in enumerate(pairs):
            (folder / f"images/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"images/{label}/{index}.png")
        for head in ("nonneg", "mlp"):
            flags = *FLAGS, "--projector", head, "--out", folder / head
            cost = command.run(folder / "cache", "train", folder / "images", *flags)
            taps = json.loads((folder / head / "diagnostics.json").read_text())["trained"]
            measures = {key: taps["projection"][key] for key in ("sparsity", "class_consistency")}
            results = json.loads((folder / head / "evaluation.json").read_text())["results"]
            rows.append({"head": head, "seed": 0, **cost, **measures, "results": results})
    record.write("frozen", "python -m benchmarks.accuracy.frozen cifar10.npz", runs=rows)


if __name__ == "__main__":
    main(sys.argv[1])
