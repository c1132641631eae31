"""Finds planted copies from signatures alone, and counts the different pictures that are merged.

SETS holds the folders trash, flowers, tiles and solar. Thresholds were chosen on `TUNING`.

Usage: python -m benchmarks.curation.copies SETS IMAGENETTE cifar10.npz
"""

import io
import sys
import time
from collections.abc import Callable
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance
from scipy import sparse
from scipy.sparse import csgraph

from benchmarks.shared import record
from keras_ssl.data.internal import SIGNATURE_BYTES, matches, signatures

TUNING = {"flowers", "tiles", "solar", "Imagenette", "Fashion-MNIST"}
TUNING |= {"4x4 noise", "3x3 noise", "conveyor"}
PER_KIND = 100
Random = np.random.Generator


def saved(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(file)


def resized(image: Image.Image, random: Random) -> Image.Image:
    """To 40-150%, or stretched to a square. No side gets under 24 pixels by it."""
    size = np.array(image.size if random.random() < 0.5 else [max(image.size)] * 2)
    size = np.maximum(size * random.uniform(0.4, 1.5), min(24, *image.size))
    return image.resize(size.astype(int).tolist(), random.choice([2, 3]))


def lit(image: Image.Image, random: Random) -> Image.Image:
    change = ImageEnhance.Brightness if random.random() < 0.5 else ImageEnhance.Contrast
    return change(image).enhance(random.uniform(0.75, 1.25))


def turned(image: Image.Image, random: Random) -> Image.Image:
    return image.transpose(Image.Transpose(random.integers(7)))


def cropped(image: Image.Image, random: Random) -> Image.Image:
    lost = np.array(image.size) * random.uniform(0.02, 0.1, 2)
    corner = lost * random.choice([0, 1, random.random()], 2)
    return image.crop((*corner, *(corner + image.size - lost)))


def combined(image: Image.Image, random: Random) -> Image.Image:
    for change in (cropped, turned, resized, lit):
        image = change(image, random)
    return saved(image, random.integers(60, 96))


CHANGES: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "re-saved": lambda image, random: saved(image, random.integers(10, 96)),
    "resized": resized,
    "lit": lit,
    "turned": turned,
    "cropped": cropped,
    "tilted": lambda image, random: image.rotate(random.uniform(-5, 5), Image.Resampling.BILINEAR),
    "combined": combined,
}


def noise(count: int, cells: int, side: int, low: int = 0, high: int = 255) -> list[Image.Image]:
    coarse = np.random.default_rng(cells).integers(low, high, (count, cells, cells, 3), "uint8")
    return [Image.fromarray(x).resize((side, side)) for x in coarse]


def conveyor(count: int, shift: float, seed: int = 0) -> list[Image.Image]:
    """One part on one belt, with sensor noise. Every fourth has a spot."""
    random, found = np.random.default_rng(seed), []
    belt = Image.fromarray(random.integers(60, 90, (24, 24, 3), "uint8")).resize((384, 384))
    for i in range(count):
        draw = ImageDraw.Draw(image := belt.copy())
        x, y = 192 + 384 * random.uniform(-shift, shift, 2)
        draw.rectangle((x - 110, y - 80, x + 110, y + 80), (170, 170, 180))
        draw.circle((x - 50, y), 30, (40, 40, 40))
        if i % 4 == 0:
            draw.circle(
                random.uniform(-70, 70, 2) + np.array([x, y]), random.uniform(4, 14), (90, 50, 30)
            )
        pixels = np.asarray(image.reduce(4)) + random.normal(0, 3, (96, 96, 3))
        found.append(Image.fromarray(pixels.clip(0, 255).astype("uint8")))
    return found


def files(folder: Path) -> list[Path]:
    found = (x for x in folder.rglob("*.*") if x.suffix.lower() in (".jpg", ".jpeg", ".png"))
    return sorted(x for x in found if "ground_truth" not in x.parts)


def all_sets(root: Path, imagenette: Path, cifar: Path) -> dict[str, list]:
    sample, stored = kssl.data.load(), np.load(cifar)
    return {
        **{name: files(root / name) for name in ("flowers", "trash", "tiles", "solar")},
        "Imagenette": files(imagenette / "val"),
        "Fashion-MNIST": [*sample.x_train[..., 0], *sample.x_test[..., 0]],
        "CIFAR-10": [*stored["x_train"], *stored["x_test"]],
        "4x4 noise": noise(1000, 4, 48),
        "3x3 noise": noise(1000, 3, 16),
        "conveyor": conveyor(1000, 0.02),
        "still conveyor": conveyor(1000, 0, seed=1),
        "conveyor of 20": conveyor(20, 0.01, seed=2),
    }


def opened(item: Path | np.ndarray | Image.Image) -> Image.Image:
    if isinstance(item, Path):
        return Image.open(item).convert("RGB")
    return Image.fromarray(item) if isinstance(item, np.ndarray) else item


def signed(image: Image.Image) -> np.ndarray:
    return signatures(np.atleast_3d(image)[None])[0]


def planted(items: list) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The signatures of the set and of the copies, kind after kind, and each copy's original."""
    random, each = np.random.default_rng(0), min(PER_KIND, len(items))
    originals = np.resize(random.permutation(len(items)), (len(CHANGES), each))
    copies = [
        signed(change(opened(items[row]), random))
        for change, rows in zip(CHANGES.values(), originals, strict=True)
        for row in rows
    ]
    return np.array([signed(opened(x)) for x in items]), np.array(copies), originals


def groups(stored: np.ndarray) -> np.ndarray:
    pairs = matches(stored)
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(stored),) * 2)
    return csgraph.connected_components(links, directed=False)[1]


def scores(own: np.ndarray, copies: np.ndarray, originals: np.ndarray) -> dict:
    """`merged` counts the copies that a set had already, too."""
    sizes, found = np.bincount(groups(own)), groups(np.concatenate([own, copies]))
    hits = found[originals] == found[len(own) :].reshape(originals.shape)
    return {
        "images": len(own),
        "merged": int(len(own) - len(sizes)),
        "largest_group": int(sizes.max()),
        "merged_beside_copies": len(own) - len(set(found[: len(own)])),
        "recall": dict(zip(CHANGES, hits.mean(axis=1).round(3).tolist(), strict=True)),
    }


def seconds(job: Callable, *arguments: object) -> float:
    """The least of three tries."""
    found = []
    for _ in range(3):
        began = time.perf_counter()
        job(*arguments)
        found.append(time.perf_counter() - began)
    return round(min(found), 4)


def costs(sets: dict[str, list]) -> dict:
    photos, small = sets["trash"][:100], np.array(sets["CIFAR-10"])
    decoded, stored = [np.asarray(opened(x))[None] for x in photos], signatures(small)
    part, random = np.asarray(sets["conveyor"][1].reduce(3)), np.random.default_rng(0)
    crowd = signatures(part + random.integers(0, 8, (50_000, *part.shape), "uint8"))
    growing = {"CIFAR-10": stored, "identical": stored[[0] * 50_000], "look-alikes": crowd}
    return {
        "seconds_to_decode_100_photos": seconds(
            lambda: [np.asarray(Image.open(x)) for x in photos]
        ),
        "seconds_to_sign_them": seconds(lambda: [signatures(x) for x in decoded]),
        "seconds_to_sign_1000_of_32_pixels": seconds(signatures, small[:1000]),
        "seconds_for_the_sample": seconds(
            lambda: matches(signatures(np.array(sets["Fashion-MNIST"])[..., None]))
        ),
        "seconds_to_match": {
            name: {n: seconds(matches, x[:n]) for n in (len(x) // 10, len(x))}
            for name, x in growing.items()
        },
    }


def main(*paths: Path) -> None:
    sets = all_sets(*paths)
    record.write(
        "copies",
        "python -m benchmarks.curation.copies SETS IMAGENETTE cifar10.npz",
        seed=0,
        signature_bytes=SIGNATURE_BYTES,
        rows=[{"set": x, "tuned_on": x in TUNING, **scores(*planted(sets[x]))} for x in sets],
        **costs(sets),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
