"""The set-ups that each claim compares. No value was chosen on the test set."""

from typing import NamedTuple

SEEDS = (0, 1, 2)
# Sixteen epochs of CIFAR-10.
STEPS = 3120


class Cell(NamedTuple):
    # A function of `runs`, its recipe settings, and its other arguments.
    kind: str
    settings: dict
    options: dict = {}  # noqa: RUF012
    steps: int = STEPS
    file: str = "claims"


def regularizer(kind: str, weight: float) -> dict:
    return {"regularizer": {"type": kind, "weight": weight}}


def cold(**projector: object) -> dict:
    """The sparse heads of `accuracy/head_tuning.py` have one layer and half the temperature."""
    return {"projector": projector, "loss.temperature": 0.1}


def task(kind: str, options: dict | None = None, **settings: object) -> Cell:
    return Cell(kind, settings, options or {}, 780, "head_tasks")


def digits(strength: float, drop_rate: float, **settings: object) -> Cell:
    return task("digits", {"strength": strength, "drop_rate": drop_rate}, **settings)


ONE_LAYER = cold(type="mlp", units=[256])
NON_NEGATIVE = cold(type="nonneg", units=[256], threshold=0.85)
# Its own default is larger views, which would double the cost.
BYOL = {"method": "byol", "augmenter.size": 20}
HEADS = {"heads": True}

# The weights are the best of `tuning.py`, but for the strong one, which was tuned in short runs.
CIFAR = {
    "SimCLR": Cell("plain", {}, HEADS),
    "Non-negative": Cell("plain", NON_NEGATIVE, HEADS),
    "One layer": Cell("plain", ONE_LAYER, HEADS),
    "SimCLR, LDReg": Cell("plain", regularizer("ldreg", 0.1)),
    "Regularizer": Cell("plain", regularizer("bottleneck", 0.1)),
    "Quantized": Cell("plain", {"projector": {"type": "quantized", "levels": 5}}),
    "Top-k": Cell("plain", cold(type="topk", k=64, code_units=256, standardize=True)),
    "BYOL": Cell("plain", BYOL),
    "BYOL, LDReg": Cell("plain", BYOL | regularizer("ldreg", 0.001)),
    "BYOL, strong LDReg": Cell("plain", BYOL | regularizer("ldreg", 0.01)),
}
SHAPES = {
    "Shapes, one layer": Cell("shapes", ONE_LAYER, steps=500),
    "Shapes, non-negative": Cell("shapes", NON_NEGATIVE, steps=500),
}
PAPER = {"units": [2048, 512], "batch_norm": False}
SELECTION = {
    name: Cell("selection", settings, steps=STEPS // 2, file="selection")
    for name, settings in {
        "The paper's head": {"projector": {"type": "nonneg", **PAPER}, "loss.temperature": 0.2},
        "The same, plain": {"projector": {"type": "mlp", **PAPER}},
        "Our default head": NON_NEGATIVE,
    }.items()
}
TASKS = {
    "Digits, strength 0.05": digits(0.05, 0.0),
    "Digits, strength 0.3": digits(0.3, 0.0),
    "Digits": digits(1.0, 0.0),
    "Digits, dropped 20%": digits(1.0, 0.2),
    "Digits, dropped 60%": digits(1.0, 0.6),
    "Digits, dropped 20%, no head": digits(1.0, 0.2, projector="none"),
    "Digits, dropped 20%, reweighting": digits(1.0, 0.2, projector="reweight"),
    "Coarse, SupCon": task("coarse", method="supcon"),
    "Coarse, supervised": task("coarse", method="supervised"),
    "Frames, with a head": task("spurious", method="supervised"),
    "Frames, no head": task("spurious", method="supervised", projector="none"),
}
CELLS = CIFAR | SELECTION | SHAPES | TASKS
CLAIMS = {
    "non_negative": ["SimCLR", "One layer", "Non-negative"],
    "selection": list(SELECTION),
    "disentanglement": list(SHAPES),
    "ldreg": ["SimCLR", "SimCLR, LDReg", "BYOL", "BYOL, LDReg", "BYOL, strong LDReg"],
    "bottleneck": ["SimCLR", "Regularizer", "Quantized", "One layer", "Top-k"],
    "before_the_head": ["SimCLR"],
    "head": list(TASKS),
}
