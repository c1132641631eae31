"""Reads a set of images through the cache, or decodes its files whole and one at a time."""

import json
import resource
import sys
import time
from pathlib import Path

from PIL import Image

from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Preprocessing, open_dataset


def ours(data: str, labels: str | None = None, side: int | None = None) -> dict:
    began = time.perf_counter()
    dataset = open_dataset(DataConfig(data=data, labels=labels))
    listed = {"listing_seconds": round(time.perf_counter() - began, 2)}
    found = dataset.read(Preprocessing(side and (side, side)))
    return {"images": int((found.labels >= 0).sum()) if labels else len(found), **listed}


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
