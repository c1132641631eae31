"""Does the interval that `fit` prints hold the accuracy on new photos? Does its export agree?

Each SET is laid out as `shared/photo_sets.py` says.

Usage: python -m benchmarks.accuracy.intervals MODEL SET... [--exports N]
"""

import argparse
import tempfile
from pathlib import Path

import keras_ssl as kssl
from benchmarks.shared import photo_sets, record
from benchmarks.shared.photo_sets import LABELS

DRAWS = 10


def draw(model: str, folder: Path, seed: int, with_export: bool, scratch: Path) -> dict:
    labels = photo_sets.write_labels(folder, seed, scratch / "labels.csv")
    fitted = kssl.runs.fit(model, folder / "photos", scratch / "fitted", labels=labels)
    tested = kssl.runs.evaluate(scratch / "fitted", folder / "test")
    found = {"seed": seed, "tap": fitted["tap"], "head": fitted["task"]["kind"]}
    for name, printed, test in zip(("plain", "balanced"), fitted["results"], tested, strict=True):
        found[name] = {key: printed[key] for key in ("value", "low", "high")}
        found[name] |= {"test": test["value"], "test_images": test["test_images"]}
    if with_export:
        kssl.runs.export(scratch / "fitted", scratch / "export.onnx")
        both = (kssl.runs.predict(scratch / x, folder / "test") for x in ("fitted", "export.onnx"))
        found["export_differs_on"] = sum(
            a["label"] != b["label"] for a, b in zip(*both, strict=True)
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy.intervals")
    parser.add_argument("model")
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--exports", type=int, default=DRAWS, help="Draws that are also exported.")
    options = parser.parse_args()
    command = f"{parser.prog} {options.model} SET... --exports {options.exports}"
    for folder in options.sets:
        draws = []
        for seed in range(DRAWS):
            with tempfile.TemporaryDirectory() as scratch:
                draws.append(
                    draw(options.model, folder, seed, seed < options.exports, Path(scratch))
                )
            print(folder.name, draws[-1], flush=True)
        run = {"model": options.model, "set": folder.name, "labels": LABELS, "draws": draws}
        record.update("intervals", command, run, "model", "set")


if __name__ == "__main__":
    main()
