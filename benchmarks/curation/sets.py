"""Makes the images and the features that the other benchmarks of this folder read from WORK.

Choices were made on the set `tuning`, and figures are of the set `test`. They share no image. It
needs the extra `hub`.

Usage: python -m benchmarks.curation.sets IMAGENETTE cifar10.npz WORK
"""

import sys
from pathlib import Path
from typing import NamedTuple

import keras_ssl  # noqa: F401

# isort: split

import numpy as np
from PIL import Image

from benchmarks.shared import pinned
from keras_ssl._base.settings import DataConfig
from keras_ssl.backbones.internal import FEATURE_MAP, with_feature_map
from keras_ssl.data.internal import open_dataset
from keras_ssl.evaluation.internal import inference_batch_size, run_encoder
from keras_ssl.zoo.internal import load_model

ENCODERS = {"dinov2": "hf://facebook/dinov2-small", "zoo": "cifar10-flagship"}
# Each set's split of Imagenette, with the most originals and the copies that it has.
SETS = {"tuning": ("train", 1500, 200), "test": ("val", 2000, 300)}
KINDS = ("resized", "recompressed", "cropped", "all three")
WIDTH = 384


class Photos(NamedTuple):
    files: list[Path]
    labels: np.ndarray
    # For each image, its own row or that of the image that it was made from.
    originals: np.ndarray
    # The place in `KINDS`, or -1 for an original.
    kinds: np.ndarray


def photos(work: Path, name: str) -> Photos:
    files = sorted((work / name).iterdir())
    return Photos(files, *np.load(work / f"{name}.npy"))


def features(work: Path, name: str, encoder: str) -> np.ndarray:
    return np.load(work / f"{name}-{encoder}.npy")


def save_copy(image: Image.Image, kind: str, file: Path, random: np.random.Generator) -> None:
    size, quality = np.array(image.size), 90
    if kind in ("cropped", "all three"):
        kept = size * random.uniform(0.85, 0.97, 2)
        corner = (size - kept) * random.uniform(size=2)
        image = image.crop((*corner, *(corner + kept)))
    if kind in ("resized", "all three"):
        image = image.resize((np.array(image.size) * random.uniform(0.4, 0.8)).astype(int).tolist())
    if kind in ("recompressed", "all three"):
        quality = int(random.integers(25, 70))
    image.save(file, quality=quality)


def plant(data: Path, work: Path, name: str) -> None:
    split, most, copies = SETS[name]
    random = np.random.default_rng(0)
    files = random.permutation(sorted(data.glob(f"{split}/*/*")))[:most]
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    originals = np.append(np.arange(len(files)), np.arange(copies))
    kinds = np.append(np.full(len(files), -1), np.arange(copies) % len(KINDS))
    (work / name).mkdir(parents=True, exist_ok=True)
    for row, (original, kind) in enumerate(zip(originals, kinds, strict=True)):
        file = work / name / f"{row:05}.jpg"
        if kind < 0:
            file.write_bytes(files[original].read_bytes())
        else:
            save_copy(Image.open(files[original]).convert("RGB"), KINDS[kind], file, random)
    np.save(work / f"{name}.npy", [labels[originals], originals, kinds])


def embed(encoder: str, source: Path, out: Path) -> np.ndarray:
    """Saves the backbone's features, and returns a vector for each place of the feature maps."""
    config = DataConfig(data=str(source), **pinned.CENTRE)
    model = load_model(ENCODERS[encoder], config)
    x = open_dataset(config).read(model.preprocessing).images
    network, size = with_feature_map(model.layers()), inference_batch_size(x.shape[1:])
    pooled, places = [], []
    for start in range(0, len(x), size):
        taps = run_encoder(network, x[start : start + size])
        pooled.append(taps["backbone"])
        grid = taps[FEATURE_MAP].reshape(-1, pooled[-1].shape[1])
        places.append(grid[:, :WIDTH].astype("float16"))
    np.save(out, np.concatenate(pooled))
    return np.concatenate(places)


def main(data: Path, cifar: Path, work: Path) -> None:
    for name in SETS:
        plant(data, work, name)
    for encoder in reversed(ENCODERS):
        places = [embed(encoder, work / x, work / f"{x}-{encoder}.npy") for x in SETS]
        if encoder == "zoo":
            places.append(embed(encoder, cifar, work / "cifar-zoo.npy"))
        np.save(work / f"places-{encoder}.npy", np.concatenate(places))


if __name__ == "__main__":
    main(*(Path(x).resolve() for x in sys.argv[1:]))
