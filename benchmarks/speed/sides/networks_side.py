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


def passing(name: str, precision: str) -> None:
    teacher = kssl.zoo.load(f"hf://{name}", input_shape=(work.PASS_SIDE, work.PASS_SIDE, 3))
    graphs.set_precision(teacher, precision)
    images = work.images(work.PASS_IMAGES, work.PASS_SIDE)
    work.serve(lambda: kssl.evaluation.features(teacher, images), len(images))


def training(name: str, precision: str) -> None:
    keras.config.set_dtype_policy(precision)
    images = work.images(work.STEPS * work.BATCH_SIZE, work.TRAINING_SIDE)
    backbone = kssl.backbones.pretrained(f"hf://{name}", images.shape[1:])
    targets = np.random.default_rng(0).normal(size=(len(images), work.WIDTH))
    model = kssl.models.Distillation(backbone, augmenter=keras.layers.Identity(), teacher=targets)
    model.compile(keras.optimizers.AdamW())
    work.serve(lambda: model.fit(images, batch_size=work.BATCH_SIZE, verbose=0), len(images))


if __name__ == "__main__":
    if job := json.loads(sys.argv[1]):
        # As every run does.
        devices.find()
        policy = "float32" if job["precision"] == "float32" else "mixed_bfloat16"
        (passing if job["name"] == work.TEACHER else training)(job["name"], policy)
    else:
        print(json.dumps(features()))
