"""Times SimCLR on CIFAR-shaped images: in lightly, in `fit`, and in a bare loop on the device."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.gpu import results
from benchmarks.gpu.call import Call
from benchmarks.gpu.sizes import SEED
from benchmarks.shared import images, record

SIDES = ("fit", "on_device", "lightly")


def turns(done: dict[str, list], rounds: int) -> list[str]:
    """Those still to take. The order flips every round, so that drift favours no side."""
    return [
        name
        for index in range(rounds)
        for name in (reversed(SIDES) if index % 2 else SIDES)
        if len(done.get(name, ())) <= index
    ]


def compare(call: Call, lightly: Path) -> str:
    """Each turn is kept as it ends, so that short calls add up."""
    size, setup = call.size, _setup(call)
    sides = (call.found(results.SPEED) or {}).get("sides", {})
    left = turns(sides, size.rounds)
    obstacle = _obstacle(call, lightly) if "lightly" in left else ""
    if left := [name for name in left if not (obstacle and name == "lightly")]:
        np.savez(call.scratch / "speed.npz", x_train=images.generated(size.images, SEED))
    for name in left:
        sides.setdefault(name, []).append(_measure(call, name, setup, lightly))
        call.keep(results.SPEED, data="generated", **setup, sides=sides)
    rates = (
        f"{name} {statistics.median(x['images_per_second'] for x in each):,.0f}"
        for name, each in sides.items()
    )
    return f"Images a second: {', '.join(rates)}. {obstacle}".strip()


def _setup(call: Call) -> dict:
    size = call.size
    length = size.images // size.batch_size
    return {
        **{key: getattr(size, key) for key in ("network", "batch_size", "images", "epochs")},
        "precision": "mixed_bfloat16" if call.has_bfloat16 else "float32",
        "workers": record.cores(),
        # Warming up for a whole epoch leaves lightly's loader no batches made before the clock.
        "skipped": length,
        "steps": (1 + size.epochs) * length,
    }


def _obstacle(call: Call, python: Path) -> str:
    """Why lightly cannot take part, if it cannot."""
    found = call.clock.run("benchmarks.gpu.lightly_check_side", {}, python)
    if "error" in found:
        cause = f"it cannot be imported ({found['error']})"
    elif call.card and not found["card"]:
        cause = "its PyTorch sees no card"
    else:
        return ""
    return (
        f"lightly was skipped, since {cause}. Install it with a PyTorch that uses the same "
        "device, here or in an environment whose interpreter you pass as --lightly-python."
    )


def _measure(call: Call, name: str, setup: dict, lightly: Path) -> dict:
    device, module = "cuda" if call.card else "cpu", f"benchmarks.speed.sides.{name}_side"
    job = {"data": str(call.scratch / "speed.npz"), "device": device, "seed": SEED, **setup}
    job |= {"model": "like_lightly", "channels_last": True}
    if name != "lightly":
        return call.clock.run(module, job, KERAS_TORCH_DEVICE=device)
    result = call.clock.run(module, job, lightly)
    timed = result.pop("ticks")[job["skipped"] - 1 :]
    rate = job["batch_size"] * (len(timed) - 1) / (timed[-1] - timed[0])
    return {"images_per_second": round(rate, 1), **result}
