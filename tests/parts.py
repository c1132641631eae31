"""Tiny models and data, and ways to run other processes."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np

import keras_ssl as kssl
from keras_ssl._base import stages
from keras_ssl.runs._training import _preparing, _train

ROOT = Path(__file__).parent.parent
SHAPE = (8, 8, 3)


def images(count=16, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), "uint8")


def labels(count=16):
    return np.arange(count) % 4


def views(count=16):
    """A batch that is augmented already."""
    return images(count, (2, *SHAPE))


def backbone(shape=SHAPE, batch_norm=True):
    """A user's own: a Sequential that returns a feature map, with plain batch norm."""
    return keras.Sequential(
        [
            keras.Input(shape),
            keras.layers.Conv2D(12, 3, strides=2, use_bias=False),
            keras.layers.BatchNormalization() if batch_norm else keras.layers.Identity(),
            keras.layers.Activation("tanh"),
        ]
    )


def vit():
    return kssl.backbones.ViT(SHAPE, patch_size=2, units=16, depth=1, num_heads=2)


def regularizers(method=None):
    """Most methods get the first four, which stored files hold too."""
    if method in ("dino", "swav", "nnclr"):
        return [
            kssl.regularizers.KoLeo(0.1),
            kssl.regularizers.SIGReg(0.1, "backbone", directions=8),
        ]
    return [
        kssl.regularizers.LDReg(0.1, k=4),
        kssl.regularizers.InformationBottleneck(0.1),
        kssl.regularizers.VarianceCovariance(0.1),
        kssl.regularizers.L1(0.1),
    ]


PROJECTORS = {
    "mlp": lambda: kssl.layers.Projector((16, 8)),
    "none": lambda: kssl.layers.Projector(()),
    "nonneg": lambda: kssl.layers.NonNegProjector((16, 8)),
    "topk": lambda: kssl.layers.TopKProjector(4, 32),
    "quantized": lambda: kssl.layers.QuantizedProjector((16, 8), 30),
    "reweight": lambda: kssl.layers.ReweightingProjector(),
    "stack": lambda: [kssl.layers.TopKProjector(4, 32), kssl.layers.QuantizedProjector((), 30)],
}
# The type in a recipe, and the arguments.
METHODS = {
    "simclr": ("SimCLR", {}),
    "spectral": ("SimCLR", {}),
    "barlow_twins": ("BarlowTwins", {}),
    "vicreg": ("VICReg", {}),
    "byol": ("BYOL", {"predictor_units": [16]}),
    "simsiam": ("SimSiam", {"predictor_units": [16]}),
    "moco": ("MoCo", {"queue_size": 40}),
    "moco_v3": ("MoCo", {"queue_size": 0, "predictor_units": [16]}),
    "supcon": ("SupCon", {}),
    "supervised": ("Supervised", {"num_classes": 4}),
    "mae": ("MAE", {"decoder_units": 16}),
    "dino": ("DINO", {"prototypes": 12, "sinkhorn": False}),
    "dino_sinkhorn": ("DINO", {"prototypes": 12, "sinkhorn": True}),
    "swav": ("SwAV", {"prototypes": 12, "queue_size": 8, "queue_start_epoch": 0}),
    "nnclr": ("NNCLR", {"queue_size": 40, "predictor_units": [16]}),
    "lejepa": ("LeJEPA", {"directions": 8}),
}
VARIANTS = {"spectral": "simclr", "moco_v3": "moco", "dino_sinkhorn": "dino"}
# One name for each class.
CLASSES = [name for name in METHODS if name not in VARIANTS]


def model(method="simclr", projector="mlp", regularizers=(), optimizer=None, **compile_options):
    keras.utils.set_random_seed(0)
    kind, arguments = METHODS[method]
    network = vit() if method == "mae" else backbone()
    made = getattr(kssl.models, kind)(network, PROJECTORS[projector](), regularizers, **arguments)
    loss = kssl.losses.Spectral() if method == "spectral" else None
    made.compile(optimizer, loss, **compile_options)
    return made


def norm_free(method="simclr", regularizers=(), **compile_options):
    """A method with no batch norm in its encoder, and plain SGD."""
    keras.utils.set_random_seed(0)
    kind, arguments = METHODS[method]
    network = vit() if method == "mae" else backbone(batch_norm=False)
    head = kssl.layers.NonNegProjector((16, 8), batch_norm=False)
    made = getattr(kssl.models, kind)(network, head, regularizers, **arguments)
    loss = kssl.losses.Spectral() if method == "spectral" else None
    made.compile(keras.optimizers.SGD(0.05), loss, **compile_options)
    return made


def flat_weights(model):
    return np.concatenate([np.ravel(weights) for weights in model.get_weights()])


def settings(method="simclr", **changes):
    """For a tiny run of the same methods."""
    arguments = {f"method.{key}": value for key, value in METHODS[method][1].items()}
    network = {"type": "convnet", "filters": [8], "strides": [2], "units": 0}
    if method == "mae":
        network = {"type": "vit", "patch_size": 2, "units": 16, "depth": 1, "num_heads": 2}
    return {
        "method": VARIANTS.get(method, method),
        **({"loss": "spectral"} if method == "spectral" else {}),
        **arguments,
        "backbone": network,
        "projector.units": [16, 8],
        "batch_size": 8,
        "precision": "float32",
        "evaluate": False,
        "monitor_every": 0,
        **({} if changes.keys() & {"steps", "max_time"} else {"epochs": 2}),
        **changes,
    }


def prepared(**settings):
    """The recipe and the dataset that a run would have."""
    return _preparing.prepare({}, settings, stages.silent, "float32")


def about_to_train(progress=stages.silent, **settings):
    return _train._setup(*prepared(**settings), progress, time.perf_counter())


def stopping(stage, step):
    """A `progress` that ends a job without a checkpoint."""

    def stop(progress):
        if progress.stage == stage and progress.step >= step:
            raise KeyboardInterrupt

    return stop


def npz(folder, count=32):
    path = folder / "images.npz"
    np.savez(path, x_train=images(count), y_train=labels(count))
    return path


def rows_of(model, results):
    """As `evaluate` would give them."""
    return [{**row, "model": "trained"} for row in results if row["model"] == model]


def log_of(run):
    """The log without its timings."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in line.items() if k != "images_per_second"} for line in lines]


def assert_same_run(a, b):
    """The logs and the last checkpoints are equal bit for bit."""
    assert log_of(a) == log_of(b)
    first, second = (dict(np.load(max((x / "checkpoint").glob("step-*")))) for x in (a, b))
    assert first.keys() == second.keys()
    for name in first.keys() - {"state"}:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=1700)
    finally:
        process.kill()
    assert process.returncode == status, errors[-3000:]
    return output, errors


def program(name, *arguments, **environment):
    """Starts one of `tests/programs`."""
    return start("-m", f"tests.programs.{name}", *arguments, **environment)


def two_workers():
    """A `TF_CONFIG` for each, on free loopback ports."""
    with socket.socket() as a, socket.socket() as b:
        for each in (a, b):
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    return [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in (0, 1)
    ]
