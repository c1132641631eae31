"""Our side of `speed/networks.py`."""

import json
import sys

import keras_ssl as kssl

# isort: split

import keras
import numpy as np

from benchmarks.speed.sides import network_work as work
from keras_ssl._backend import devices, graphs


def features() -> dict:
    found = {}
    for name in work.REPOSITORIES:
        for image in work.stripes():
            model = kssl.backbones.pretrained(f"hf://{name}", image.shape[1:])
            found.setdefault(name, []).append(np.ravel(model(image)).tolist())
    return found


def passing(precision: str) -> float:
    teacher = kssl.zoo.load("dinov2-small", input_shape=(work.PASS_SIDE, work.PASS_SIDE, 3))
    graphs.set_precision(teacher, precision)
    images = work.images(work.PASS_IMAGES, work.PASS_SIDE)
    return work.rate(lambda: kssl.evaluation.features(teacher, images), len(images))


def training(name: str, precision: str) -> float:
    keras.config.set_dtype_policy(precision)
    images = work.images(work.STEPS * work.BATCH_SIZE, work.TRAINING_SIDE)
    backbone = kssl.backbones.pretrained(f"hf://{name}", images.shape[1:])
    targets = np.random.default_rng(0).normal(size=(len(images), work.WIDTH))
    model = kssl.models.Distillation(backbone, augmenter=keras.layers.Identity(), teacher=targets)
    model.compile(keras.optimizers.AdamW())
    return work.rate(lambda: model.fit(images, batch_size=work.BATCH_SIZE, verbose=0), len(images))


def speeds() -> dict:
    precisions = dict.fromkeys(("float32", devices.find().best_precision()))
    found = {work.TEACHER: {x.removeprefix("mixed_"): passing(x) for x in precisions}}
    for name in work.STUDENTS:
        found[name] = {x.removeprefix("mixed_"): training(name, x) for x in precisions}
    return found


if __name__ == "__main__":
    print(json.dumps({"features": features, "speeds": speeds}[json.loads(sys.argv[1])["job"]]()))
