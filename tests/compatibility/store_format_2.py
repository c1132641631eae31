"""Stores what the second release wrote for a user's files. Run it with that release only.

Usage: python tests/compatibility/store_format_2.py FOLDER

The files are not stored: the tests write them again with `write_files`.
"""

import contextlib
import json
import platform
import shutil
import signal
import struct
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tifffile
from PIL import Image, ImageCms

import keras_ssl as kssl

PLACE = "/PATH/TO"
CLASSES = ("ash", "elm", "oak")
NETWORK = {"type": "convnet", "filters": [8], "strides": [2], "units": 0}
COMMON = {"steps": 3, "batch_size": 8, "precision": "float32", "monitor_every": 0}
# The folder of each run's files. All but `tiles` also have a twin `NAME-cut`, stopped at step 2.
RUNS = {"photos": "photos", "student": "leaves", "head": "leaves", "tiles": "tiles"}
CLASSIFIERS = ("tuned.keras", "probe.keras", "probe.onnx")


def pattern(index, kind, size=(16, 24)):
    """Stripes of their own, whose colour tells the class. A few mislead, so no score is 100%."""
    rows, columns = np.indices(size)
    waves = [(index + 2 + c) * rows + (index // 3 + 3 * c + 1) * columns for c in range(3)]
    pixels = np.stack(waves, -1) * (7 + 2 * index) % 131
    pixels[..., (kind + (index % 7 == 1)) % 3] += 110
    return pixels.astype("uint8")


def swapped_profile():
    """sRGB with its red and blue primaries exchanged, so that obeying it changes every pixel."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return profile[:24] + struct.pack(">6H", 2020, 1, 1, 0, 0, 0) + profile[36:]


def write_photos(folder, table):
    """Wide pictures with a table of labels, and the files that later releases read differently."""
    (folder / "no_label").mkdir(parents=True)
    rows = []
    for index in range(30):
        Image.fromarray(pattern(index, index % 3)).save(folder / f"{index:02}.png")
        rows.append((f"{index:02}.png", index % 3, "test" if index >= 21 else "train"))
    drawing = np.zeros((16, 24, 4), "uint8")
    drawing[4:12, 6:18:3] = (20, 20, 20, 255)
    Image.fromarray(drawing).save(folder / "drawing.png")
    Image.fromarray(pattern(30, 0)).save(folder / "profile.png", icc_profile=swapped_profile())
    first, *others = (Image.fromarray(pattern(31 + i, 1) // 64 * 64) for i in range(3))
    first.save(folder / "frames.gif", save_all=True, append_images=others)
    Image.fromarray(pattern(34, 2)).save(folder / "x.png")
    # A flat picture is the same in every JPEG library.
    Image.new("RGB", (24, 16), (200, 60, 60)).save(folder / "x.jpg")
    odd = {"drawing.png": 2, "profile.png": 0, "frames.gif": 1, "x.png": 2, "x.jpg": 0}
    rows += [(name, kind, "train") for name, kind in odd.items()]
    for index in range(35, 38):
        Image.fromarray(pattern(index, index % 3)).save(folder / f"no_label/{index}.png")
    lines = [f"{name},{CLASSES[kind]},{split}\n" for name, kind, split in rows]
    table.write_text("".join(["path,label,split\n", *lines]))


def write_leaves(folder):
    """Class folders without a test split."""
    for index in range(30):
        file = folder / CLASSES[index % 3] / f"{index:02}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pattern(40 + index, index % 3, (16, 16))).save(file)


def write_tiles(folder):
    folder.mkdir()
    for index in range(10):
        tifffile.imwrite(folder / f"{index}.tif", pattern(index, 0)[..., 1] * np.float32(9 + index))


def write_files(root):
    write_photos(root / "photos", root / "labels.csv")
    write_leaves(root / "leaves")
    write_tiles(root / "tiles")


def move(folder, old, new):
    """Replaces a text, such as a path, wherever the files in `folder` record it."""
    for file in folder.rglob("*"):
        if file.suffix in (".toml", ".json", ".html", ".md"):
            file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
        elif file.match("checkpoint/*.npz"):
            with np.load(file) as stored:
                arrays = dict(stored)
            state = arrays["state"].tobytes().replace(old.encode(), new.encode())
            np.savez(file, **{**arrays, "state": np.frombuffer(state, "uint8")})


def features(model, data, tap="backbone"):
    with tempfile.TemporaryDirectory() as scratch:
        kssl.runs.embed(model, data, Path(scratch, "features.npz"), tap=tap)
        with np.load(Path(scratch, "features.npz")) as file:
            return dict(zip(file["paths"].tolist(), file["features"], strict=True))


def _settings(root):
    small = {**COMMON, "backbone": NETWORK, "projector.units": [8], "image_size": 16}
    teacher = str(root / "teacher.keras")
    return {
        "photos": {**small, "labels": str(root / "labels.csv"), "framing": "centre"},
        "student": {**COMMON, "backbone": NETWORK, "image_size": 16, "teacher": teacher},
        "head": {**small, "backbone": teacher, "freeze_backbone": True, "evaluate": False},
        "tiles": {**small, "white": 3000.0, "pixel_range": [10.0, 200.0], "evaluate": False},
    }


def _stop_at_step_2(progress):
    if progress.stage == "training" and progress.step == 2:
        signal.raise_signal(signal.SIGTERM)


def _store_runs(root):
    keras.utils.set_random_seed(0)
    kssl.backbones.ConvNet((16, 16, 3), filters=8, strides=2, units=0).save(root / "teacher.keras")
    found = {}
    for name, settings in _settings(root).items():
        run, data = root / f"runs/{name}", root / RUNS[name]
        kssl.runs.train(data, run, settings=settings)
        for tap in ("backbone", "projection"):
            rows = features(run, data, tap)
            found |= {f"{name} paths": [*rows], f"{name} {tap}": np.stack([*rows.values()])}
        if name != "tiles":
            with contextlib.suppress(KeyboardInterrupt):
                kssl.runs.train(data, f"{run}-cut", settings=settings, progress=_stop_at_step_2)
    np.savez_compressed(root / "features.npz", **found)


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_files(root)
        _store_runs(root)
        runs, photos, shipped = root / "runs", root / "photos", root / "classifiers"
        shipped.mkdir()
        found = {"scores": {x: kssl.runs.evaluate(runs / x) for x in ("photos", "student")}}
        kssl.runs.fine_tune(runs / "photos", out=shipped / "tuned.keras", epochs=2)
        for name in CLASSIFIERS[1:]:
            kssl.runs.export(runs / "photos", shipped / name, classifier=True, overwrite=True)
        found["predictions"] = {x: kssl.runs.predict(shipped / x, photos) for x in CLASSIFIERS}
        found["predictions"]["photos"] = kssl.runs.predict(runs / "photos", photos)
        entry = kssl.zoo.add(runs / "photos", "photos", root / "zoo", license="MIT")
        kssl.zoo.score(entry, root / "leaves")
        for name in {*RUNS.values()}:
            shutil.rmtree(root / name)
        # Pages and older checkpoints are never read again, and are most of a run's size.
        unread = [*runs.glob("*/report.html"), *runs.glob("*/checkpoint/step-000000000.npz")]
        for file in (root / "labels.csv", *unread):
            file.unlink()
        (root / "expected.json").write_text(json.dumps(found))
        move(root, scratch, PLACE)
        move(root, platform.platform(), platform.system())
        shutil.copytree(root, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
