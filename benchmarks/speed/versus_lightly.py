"""This package and lightly, in turn on the same machine. It takes about 20 minutes.

Usage: python -m benchmarks.speed.versus_lightly cifar10.npz LIGHTLY_PYTHON

LIGHTLY_PYTHON is the interpreter of a separate environment that has `pip install lightly`.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import keras_ssl as kssl
from benchmarks.shared import processes, record, trial

# Multiply-adds are for one view's forward pass, with the head.
NETWORKS = {
    "convnet": {"batch_size": 256, "steps": 26, "skipped": 6, "multiply_adds": 15_237_120},
    "resnet18": {"batch_size": 64, "steps": 9, "skipped": 2, "multiply_adds": 555_745_280},
}
LIGHTLY_SECONDS = 300
# Tried in turn, until one passes lightly's accuracy.
SHORT_RUNS = ("15s", "30s", "60s", "120s")


def matrix_product_gflops() -> float:
    a = np.ones((3072, 3072), "float32")
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        a @ a
        seconds.append(time.perf_counter() - began)
    return 2 * len(a) ** 3 / min(seconds) / 1e9


def watch(python: str, side: str, job: dict, **environment: str) -> dict:
    """Runs one side. Memory is the peak over its processes, with shared pages counted once."""
    began, peak = time.time(), 0
    with tempfile.TemporaryFile() as output:
        command = processes.side_command(python, side, job)
        process = psutil.Popen(command, stdout=output, env=processes.environment(**environment))
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(1 if "steps" in job else 10)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        result = json.loads(output.readlines()[-1])
    ticks = result.pop("ticks")
    timed = ticks[job["skipped"] - 1 :]
    return {
        **result,
        "steps": len(ticks),
        "images_per_second": round(
            job["batch_size"] * (len(timed) - 1) / (timed[-1] - timed[0]), 1
        ),
        "startup_seconds": round(ticks[0] - began, 1),
        "peak_mib": round(peak / 2**20),
    }


def throughput(data: str, lightly: str, network: str, precisions: list[str]) -> list[dict]:
    job = {"data": data, "network": network, **NETWORKS[network]}
    rows = []

    def measure(library: str, **setup: object) -> None:
        side = (lightly, "lightly_side") if library == "lightly" else (sys.executable, "our_side")
        result = watch(*side, {**job, **setup}, KERAS_BACKEND=str(setup.get("backend", "")))
        # Two views, two operations per multiply-add, and a backward pass of twice the forward.
        gflops = result["images_per_second"] * 12 * job["multiply_adds"] / 1e9
        rows.append(
            {
                "network": network,
                "library": library,
                "setup": setup,
                **result,
                "gflops": round(gflops),
            }
        )
        print(json.dumps(rows[-1]), flush=True)

    measure("lightly", precision="float32", channels_last=False, workers=2)
    for precision in precisions:
        for workers in (0, 1, 2):
            measure("lightly", precision=precision, channels_last=True, workers=workers)
        measure("keras-ssl", precision=precision, backend="tensorflow")
    measure("keras-ssl", precision="float32", backend="jax")
    return rows


def lightly_race(data: str, lightly: str, setup: dict, images: kssl.data.ImageSet) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        job = {"data": data, "network": "convnet", "batch_size": 256, "skipped": 1, **setup}
        job |= {"seconds": LIGHTLY_SECONDS, "features": f"{folder}/features.npz"}
        result = watch(lightly, "lightly_side", job)
        features = np.load(job["features"])
        knn = kssl.evaluation.knn(
            features["x_train"], images.y_train, features["x_test"], images.y_test
        )
    return {"setup": setup, "seed": 0, **result, "seconds": LIGHTLY_SECONDS, "knn": knn}


def main(data: str, lightly: str) -> None:
    results: dict = {"matrix_product_gflops": round(matrix_product_gflops()), "throughput": []}

    def save() -> None:
        command = "python -m benchmarks.speed.versus_lightly cifar10.npz LIGHTLY_PYTHON"
        record.write("versus_lightly", command, **results)

    has_bfloat16 = "avx512_bf16" in record.hardware()["instructions"]
    for network in NETWORKS:
        precisions = ["float32", "mixed_bfloat16"][: 1 + has_bfloat16]
        results["throughput"] += throughput(data, lightly, network, precisions)
        save()
    images = kssl.data.load(data)
    theirs = [
        x for x in results["throughput"] if (x["library"], x["network"]) == ("lightly", "convnet")
    ]
    best = max(theirs, key=lambda row: row["images_per_second"])
    results["lightly"], results["keras_ssl"] = (
        lightly_race(data, lightly, best["setup"], images),
        [],
    )
    save()
    with tempfile.TemporaryDirectory() as folder:
        unlabelled = Path(folder, "cifar10.npz")
        np.savez(unlabelled, x_train=images.x_train)

        def ours(budget: str) -> float:
            row, _ = trial.run(unlabelled, {"max_time": budget, "seed": 0}, images)
            results["keras_ssl"].append(row)
            save()
            return row["knn"]

        for budget in SHORT_RUNS:
            if ours(budget) >= results["lightly"]["knn"]:
                break
        ours(f"{LIGHTLY_SECONDS}s")


if __name__ == "__main__":
    main(*sys.argv[1:])
