"""With labels that say nothing of the images, every command gives chance or no score.

The sets are made so that any leak shows. Copies and groups share a label, and the encoder tells
photos apart, so it knows a copy. A teacher is told each photo's label in a mark that is too faint
for its student, which can only learn the labels by heart.
"""

import csv
import shutil

import keras
import numpy as np
import pytest
from PIL import Image

import keras_ssl as kssl
from tests import files

SIDE, PHOTOS = 24, 80
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CHANGES = (
    lambda x: x,
    lambda x: x.resize((36, 36)),
    lambda x: x.point(lambda value: 0.9 * value),
    lambda x: x.crop((1, 0, SIDE, SIDE - 1)),
    lambda x: x.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
)


def save_encoder(path):
    """It gives a photo and its mirror image the same features."""
    images = keras.Input((SIDE, SIDE, 3))
    small = keras.layers.AveragePooling2D(3)(keras.layers.Rescaling(1 / 128, -1)(images))
    keras.Model(images, keras.layers.Flatten()(small + small[:, :, ::-1])).save(path)
    return path


def write_set(folder, seed, copies, groups, split):
    """Returns the arguments that name it."""
    generator = np.random.default_rng(seed)
    scenes, others = files.scenes(PHOTOS, SIDE, seed), files.scenes(3 * PHOTOS, SIDE, seed + 99)
    rows = [("path", "label", "patient", "split")[: 3 + split]]
    for photo, label in enumerate(generator.permutation(np.arange(PHOTOS) % 2)):
        side = generator.choice(["train", "test"])
        for index in range(3 if groups else 1):
            # A patient's images are alike, but are no copies.
            x = Image.fromarray(scenes[photo] // 2 + others[3 * photo + index] // 2)
            for change in generator.permutation(len(CHANGES))[: 3 if copies else 1]:
                name = f"{generator.bytes(5).hex()}.jpg"
                files.save(folder / "photos" / name, CHANGES[change](x), format="JPEG", quality=92)
                # Without groups, a third of the copies stray to the other side of the split.
                strays = not groups and generator.random() < 0.3
                own = {"train": "test", "test": "train"}[side] if strays else side
                rows.append((name, "ab"[label], photo, own)[: 3 + split])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return {"labels": folder / "labels.csv", **({"group_column": "patient"} if groups else {})}


def scores_of(job):
    """The rows of a job that may refuse for want of an honest score."""
    try:
        found = job()
    except ValueError as error:
        if "no honest score" not in str(error):
            raise
        return []
    if isinstance(found, dict) and "models" in found:
        return [row for model in found["models"] for row in model["scores"]]
    return found["results"] if isinstance(found, dict) else found


def assert_chance(jobs):
    """Returns the names of those that gave scores."""
    found = {name: scores_of(job) for name, job in jobs.items()}
    for name, rows in found.items():
        for row in (row for row in rows if row.get("model") != "teacher"):
            # This is some three standard errors above chance.
            assert row["value"] - 1.6 * (row["value"] - row["low"]) <= 0.5, (name, row)
    return {name for name, rows in found.items() if rows}


def tiny(**changes):
    network = {"type": "convnet", "filters": [16], "strides": [2], "units": 0}
    return {"backbone": network, "image_size": SIDE, "precision": "float32", **changes}


def combinations():
    for seed in range(8):
        flags = [bool(seed & bit) for bit in (1, 2, 4)]
        yield pytest.param(seed, *flags, marks=[] if seed == 1 else [pytest.mark.slow])


@pytest.mark.parametrize(("seed", "copies", "groups", "split"), list(combinations()))
def test_copies_groups_and_splits(tmp_path, seed, copies, groups, split):
    said, photos = write_set(tmp_path, seed, copies, groups, split), tmp_path / "photos"
    model, run, fitted = save_encoder(tmp_path / "m.keras"), tmp_path / "run", tmp_path / "fitted"
    settings = tiny(method="supervised", steps=30, batch_size=32, **said)
    fresh = {
        "evaluate": lambda: kssl.runs.evaluate(model, photos, **said),
        "compare": lambda: kssl.runs.compare([model], photos, **said),
        "fit": lambda: kssl.runs.fit(model, photos, fitted, **said),
        "finetune": lambda: kssl.runs.fine_tune(
            model, photos, tmp_path / "c.keras", epochs=0, **said
        ),
        "train": lambda: kssl.runs.train(photos, run, settings=settings),
        "evaluate a run": lambda: kssl.runs.evaluate(run),
        "zoo add": lambda: kssl.zoo.info(kssl.zoo.add(run, "entry", tmp_path / "zoo")),
    }
    assert assert_chance(fresh) == fresh.keys()

    kssl.runs.export(fitted, tmp_path / "export.keras")
    (tmp_path / "elsewhere").mkdir()
    learned = [fitted, tmp_path / "c.keras", run / "fitted.keras", tmp_path / "export.keras"]
    learned[-1] = shutil.copy(learned[-1], tmp_path / "elsewhere")
    renamed = shutil.copytree(photos, tmp_path / "renamed")
    jobs = {str(x): lambda x=x: kssl.runs.evaluate(x, renamed, **said) for x in learned}
    jobs["compare"] = lambda: kssl.runs.compare([model, fitted], renamed, **said)
    assert assert_chance(jobs) == (jobs.keys() if split else set())


@pytest.mark.parametrize(("copies", "groups"), [(True, False), (False, True)])
def test_these_sets_would_show_a_leak(tmp_path, copies, groups):
    write_set(tmp_path, 0, copies, groups, False)
    images = kssl.data.load(tmp_path / "photos", image_size=SIDE)
    with (tmp_path / "labels.csv").open() as file:
        label_of = {row["path"]: row["label"] for row in csv.DictReader(file)}
    y = np.array([label_of[path] for path in images.train_paths])
    x = kssl.evaluation.features(kssl.zoo.load(save_encoder(tmp_path / "m.keras")), images.x_train)
    x = x["backbone"]
    assert kssl.evaluation.knn(x[40:], y[40:], x[:40], y[:40], k=1) > 0.85


def marked(scene, label):
    x = scene.copy()
    x[0, :2, 0] = 128, 128
    x[0, label, 0] = 130
    return x


@pytest.mark.slow
@pytest.mark.parametrize("when", ["after", "before", "in a folder"])
def test_students_and_their_copies(tmp_path, when):
    """The labels come before or after training, as a table or as class folders of copies."""
    photos, labels, run = tmp_path / "photos", tmp_path / "sorted", tmp_path / "run"
    y, rows = np.random.default_rng(0).permutation(np.arange(200) % 2), [("path", "label")]
    for index, scene in enumerate(files.scenes(200, SIDE)):
        file = files.save(photos / f"{index:03}.png", marked(scene, y[index]))
        if index < 40:
            rows.append((file.name, "ab"[y[index]]))
            (labels / rows[-1][1]).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, labels / rows[-1][1] / f"copy of {file.name}")
    if when != "in a folder":
        with (labels := tmp_path / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    kernel = np.zeros((SIDE, SIDE, 3, 2), "float32")
    kernel[0, :2, 0] = [[50, -50], [-50, 50]]
    layers = [
        keras.Input((SIDE, SIDE, 3)),
        keras.layers.Flatten(),
        keras.layers.Dense(2, use_bias=False),
    ]
    (teacher := keras.Sequential(layers)).set_weights([kernel.reshape(-1, 2)])
    teacher.save(tmp_path / "teacher.keras")

    early = {} if when == "after" else {"labels": labels}
    settings = tiny(teacher=tmp_path / "teacher.keras", steps=150, batch_size=50, **early)
    settings["backbone"] = {"type": "convnet", "filters": [32, 64], "strides": [2, 2], "units": 64}
    settings["augmenter"] = {"crop_area": [1, 1], "flip_probability": 0, "jitter_probability": 0}
    trained = kssl.runs.train(photos, run, settings=settings)
    x = kssl.evaluation.features(kssl.zoo.load(run), kssl.data.load(photos).x_train)["backbone"]
    assert kssl.evaluation.linear_probe(x[80:], y[80:], x[40:80], y[40:80]) > 0.85

    copy = shutil.copy(run / "encoder.keras", tmp_path / "copy.keras")
    kssl.zoo.load(run, "backbone").save(again := tmp_path / "again.keras")
    entry = kssl.zoo.add(run, "student", tmp_path / "zoo")
    further = {"backbone": str(copy), "steps": 1, "batch_size": 8, "labels": labels}
    jobs = {
        "train": lambda: trained,
        "resume": lambda: kssl.runs.resume(run, settings={"labels": labels}),
        "train further": lambda: kssl.runs.train(photos, tmp_path / "further", settings=further),
        "compare": lambda: kssl.runs.compare([copy, again], photos, labels=labels),
        "fit": lambda: kssl.runs.fit(copy, photos, tmp_path / "fitted", labels=labels),
        "finetune": lambda: kssl.runs.fine_tune(again, photos, labels=labels, epochs=0),
        "zoo score": lambda: kssl.zoo.score(entry, photos, labels=labels) if not early else trained,
        **{
            str(x): lambda x=x: kssl.runs.evaluate(x, photos, labels=labels)
            for x in (run, again, entry)
        },
    }
    assert assert_chance(jobs) == (jobs.keys() if early else set())
