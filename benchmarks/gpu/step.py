"""Compares one float32 update on the card with the CPU's, from the same weights and batch."""

import numpy as np

from benchmarks.gpu import results
from benchmarks.gpu.call import Call
from benchmarks.gpu.sizes import SEED
from benchmarks.shared import processes

# Rounding moves a few inputs of ReLUs across zero, so even right gradients differ. At the full
# size on one CPU, JAX's and PyTorch's differ by 0.004, and bfloat16 differs from float32 by 0.36.
TOLERANCE = 0.02


def compare(update: np.ndarray, reference: np.ndarray) -> dict:
    """An update that is not finite, or a reference that moves nothing, has no error and fails."""
    with np.errstate(all="ignore"):
        error = float(np.linalg.norm(update - reference) / np.linalg.norm(reference))
    return {
        "relative_error": error if np.isfinite(error) else None,
        "tolerance": TOLERANCE,
        "verdict": "agrees" if error <= TOLERANCE else "differs",
    }


def check(call: Call) -> str:
    if not call.found(results.STEP):
        setup = {"network": call.size.network, "batch_size": call.size.step_batch_size}
        job = {**setup, "seed": SEED, "weights": str(call.scratch / "start.npz")}
        updates = {}
        for name, variables in (("cpu", processes.NO_CARD), ("card", {})):
            file = call.scratch / f"{name}.npy"
            call.clock.run("benchmarks.gpu.step_side", job | {"update": str(file)}, **variables)
            updates[name] = np.load(file)
        call.keep(results.STEP, **setup, **compare(updates["card"], updates["cpu"]))
    found = call.found(results.STEP)
    whose = "The card's update" if call.card else "With no card, a second update on the CPU"
    error = "none" if found["relative_error"] is None else f"{found['relative_error']:.1e}"
    return f"{whose} {found['verdict']} (relative error: {error}, limit: {found['tolerance']})."
