"""Reads a set of images into an empty cache, or decodes its files whole and one at a time."""

import json
import resource
import sys
import time
from pathlib import Path

from PIL import Image

from keras_ssl.data.internal import DataConfig, Dataset, Preprocessing


def ours(data: str, labels: str | None = None, side: int | None = None) -> dict:
    began = time.perf_counter()
    dataset = Dataset(DataConfig(data, labels))
    # Asking for these matches a table's rows to the files.
    assert dataset.inferences
    listed = {"listing_seconds": round(time.perf_counter() - began, 2)}
    wanted = Preprocessing.asked(side, None)
    found = dataset.labelled(wanted) if labels else dataset.images(wanted)
    return {"images": len(found.train_paths) + len(found.test_paths), **listed}


def plain(data: str, side: int) -> dict:
    paths = list(Path(data).iterdir())
    for path in paths:
        with Image.open(path) as image:
            image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    return {"images": len(paths)}


def peak_mib() -> int:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    read = {each.__name__: each for each in (ours, plain)}[job.pop("reader")]
    imports, began, used = peak_mib(), time.perf_counter(), time.process_time()
    figures = read(**job)
    figures["seconds"] = round(time.perf_counter() - began, 2)
    figures["cpu_seconds"] = round(time.process_time() - used, 2)
    print(json.dumps({**figures, "peak_mib": peak_mib(), "growth_mib": peak_mib() - imports}))
