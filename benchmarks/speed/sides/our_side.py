"""The work of `lightly_side.py`, done by `kssl.runs.train`."""

import json
import sys
import tempfile
import time

import keras_ssl as kssl
from benchmarks.speed.sides import work

NETWORKS = {
    "convnet": {"type": "convnet", **work.CONVNET},
    "resnet18": {"type": "resnet18"},
}


def main(job: dict) -> None:
    settings = {
        **{key: job[key] for key in ("steps", "batch_size", "precision")},
        "backbone": NETWORKS[job["network"]],
        "projector": {"type": "mlp", "units": list(work.HEAD), "output_batch_norm": True},
        "augmenter.size": work.VIEW_SIZE,
        "loss": {"type": "nt_xent", "temperature": work.TEMPERATURE},
        "optimizer": {"type": "adamw", "learning_rate": work.LEARNING_RATE},
        "schedule": {"warmup_share": 0, "decay": "cosine"},
        "evaluate": False,
        "monitor_every": 0,
    }
    ticks = []
    with tempfile.TemporaryDirectory() as folder:
        kssl.runs.train(
            job["data"], folder, settings=settings, progress=lambda _: ticks.append(time.time())
        )
    print(json.dumps({"ticks": ticks, "versions": {"keras_ssl": kssl.__version__}}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
