"""SimCLR with ResNet-18 on CIFAR-shaped images, beside lightly, on one card or else on the CPU.

The backend is KERAS_BACKEND, or else the first of TensorFlow, JAX and PyTorch that sees a card.

Usage: python -m benchmarks.speed.gpu [--data cifar10.npz] [--lightly-python PYTHON]
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.shared import images, options, processes, record
from benchmarks.tables import goals

SEED = 0
# Epochs are the timed ones, which follow one to warm up.
CARD_SIZES = {"batch_size": 512, "images": 50_000, "epochs": 3}
CPU_SIZES = {"batch_size": 64, "images": 320, "epochs": 1}


def parser() -> argparse.ArgumentParser:
    flags = options.parser("speed.gpu", __doc__)
    add = flags.add_argument
    add("--data", type=Path, help="an .npz whose x_train is like CIFAR's (default: random pixels)")
    add("--lightly-python", type=Path, help="an interpreter that has lightly (default: this one)")
    add(
        "--precision",
        choices=["float32", "mixed_bfloat16"],
        help="default: bfloat16 if a card has it",
    )
    add(
        "--workers",
        type=int,
        default=record.cores(),
        help="of lightly's loader (default: the cores)",
    )
    add("--rounds", type=options.count, default=2, help="default: %(default)s")
    for name, size in CARD_SIZES.items():
        text = f"default: {size} on a card, {CPU_SIZES[name]} on a CPU"
        add(f"--{name.replace('_', '-')}", type=options.count, help=text)
    return flags


def require_lightly(python: str | Path) -> None:
    if not shutil.which(python):
        sys.exit(f"--lightly-python {python} is not a program. Name a Python interpreter.")
    command = [python, "-c", "import lightly.transforms"]
    done = subprocess.run(command, capture_output=True, text=True, env=processes.environment())
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        sys.exit(
            f"{python} cannot import lightly ({cause}). Run `pip install lightly` there, or in "
            "another environment whose interpreter you pass as --lightly-python."
        )


def find_backend() -> tuple[str, dict]:
    """The backend to measure, and the device that it sees."""
    wanted = [os.environ["KERAS_BACKEND"]] if os.environ.get("KERAS_BACKEND") else record.BACKENDS
    found = []
    for name in wanted:
        if name in record.BACKENDS and importlib.util.find_spec(name):
            found.append((name, processes.side("device", {"framework": name})))
            if found[-1][1]["card"]:
                return found[-1]
    if not found:
        sys.exit(f"Found no backend to train with. Tried: {', '.join(wanted)}.")
    return found[0]


def training_images(data: Path | None, count: int) -> np.ndarray:
    if data is None:
        return images.generated(count, SEED)
    try:
        x = np.load(data)["x_train"]
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"Cannot read x_train from {data}: {error}")
    if (x.shape[1:], x.dtype) != (images.SHAPE, "uint8"):
        sys.exit(f"Expected uint8 images of shape {images.SHAPE}. Received {x.dtype} {x.shape}.")
    return x[:count]


def compare(job: dict, lightly: str | Path, rounds: int) -> dict[str, list]:
    def measure(name: str) -> dict:
        if name != "lightly":
            return processes.side(f"{name}_side", job, KERAS_TORCH_DEVICE=job["device"])
        result = processes.side("lightly_side", job, lightly)
        timed = result.pop("ticks")[job["skipped"] - 1 :]
        rate = job["batch_size"] * (len(timed) - 1) / (timed[-1] - timed[0])
        return {"images_per_second": round(rate, 1), **result}

    return processes.in_turns(measure, ("lightly", "fit", "on_device"), rounds)


def main() -> None:
    given = parser().parse_args()
    lightly = given.lightly_python or sys.executable
    require_lightly(lightly)
    backend, device = find_backend()
    os.environ["KERAS_BACKEND"], card = backend, device["card"]
    theirs = processes.side("device", {"framework": "torch"}, lightly)["card"]
    if bool(card) != bool(theirs):
        sys.exit(
            f"Keras on {backend} sees {card or 'no card'}, but lightly sees {theirs or 'no card'}. "
            "Install builds that both see it, or set CUDA_VISIBLE_DEVICES= to compare on the CPU."
        )
    sizes = {k: getattr(given, k) or v for k, v in (CARD_SIZES if card else CPU_SIZES).items()}
    x = training_images(given.data, sizes["images"])
    if not (length := len(x) // sizes["batch_size"]):
        sys.exit(f"{len(x)} images do not fill a batch of {sizes['batch_size']}.")
    setup = {
        **sizes,
        "images": len(x),
        "seed": SEED,
        "precision": given.precision or ("mixed_bfloat16" if device["has_bfloat16"] else "float32"),
        "workers": given.workers,
        # Warming up for a whole epoch leaves lightly's loader no batches made before the clock.
        "skipped": length,
        "steps": (1 + sizes["epochs"]) * length,
    }
    with tempfile.TemporaryDirectory() as folder:
        job = {"data": f"{folder}/images.npz", "device": "cuda" if card else "cpu", **setup}
        job |= {"model": "like_lightly", "network": "resnet18", "channels_last": True}
        np.savez(job["data"], x_train=x)
        sides = compare(job, lightly, given.rounds)
    data = given.data.name if given.data else "generated"
    run = {"card": card, "backend": backend, "data": data, **setup, "sides": sides}
    record.update("gpu", record.invocation(parser(), given), run, "card", "backend", "precision")
    print(goals.gpu())


if __name__ == "__main__":
    main()
