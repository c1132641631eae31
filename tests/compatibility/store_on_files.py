"""Stores a run on files that later releases read differently. Run it with the first release.

Usage: python tests/compatibility/store_on_files.py FOLDER
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import keras_ssl as kssl

PLACE = "PATH/TO/tiles"


def write_tiles(folder):
    """Wide tiles of floats: a dark one, one with no-data, a white-is-zero one, and an AVIF."""
    rows, columns = np.indices((12, 20))
    for index in range(10):
        file = folder / ("val2017" if index > 7 else "train2017") / f"{index}.tif"
        file.parent.mkdir(parents=True, exist_ok=True)
        x = ((index + 3) * rows + 5 * columns) % 23 * np.float32(130 if index else 5)
        x[0] = -9999 if index == 1 else x[0]
        tags = [(42113, "s", 0, "-9999", False)]
        tifffile.imwrite(file, x, extratags=tags)
    tifffile.imwrite(folder / "train2017/w.tif", (99 * rows).astype("uint16"), photometric=0)
    Image.new("L", (20, 12), 9).save(folder / "train2017/new.avif")
    return folder


def main(folder):
    network = {"type": "convnet", "filters": [8], "strides": [2], "units": 0}
    settings = {"backbone": network, "projector.units": [8], "steps": 3, "batch_size": 4}
    settings |= {"checkpoint_seconds": 0, "evaluate": False, "monitor_every": 0}
    with tempfile.TemporaryDirectory() as scratch:
        tiles, run = write_tiles(Path(scratch, "tiles")), Path(scratch, "run")
        kssl.runs.train(tiles, run, settings={**settings, "precision": "float32"})
        kssl.runs.embed(run, tiles, folder / "features.npz")
        max(run.glob("checkpoint/*")).unlink()
        (run / "report.html").unlink()
        # A checkpoint holds the path too, where it is never compared.
        config = run / "config.toml"
        config.write_text(config.read_text().replace(str(tiles), PLACE))
        shutil.copytree(run, folder / "run")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
