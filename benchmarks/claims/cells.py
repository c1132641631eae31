"""The set-ups that each claim compares. Weights and sizes are the best of `tuning.py`."""

import itertools
from typing import NamedTuple

from benchmarks.shared.pinned import BYOL

SEEDS = (0, 1, 2)


class Cell(NamedTuple):
    # A function of `runs`, its recipe settings, and its other arguments.
    kind: str
    settings: dict
    options: dict = {}  # noqa: RUF012


def regularizer(kind: str, weight: float, **others: object) -> dict:
    return {"regularizer": {"type": kind, "weight": weight, **others}}


def bottleneck(
    method: str, weight: float, levels: int, k: int, hidden: list[int]
) -> dict[str, Cell]:
    """Each device alone, and each pair."""
    heads = {
        "top-k": {"type": "topk", "k": k, "code_units": 1024, "units": hidden},
        "quantized": {"type": "quantized", "levels": levels},
    }
    cells = {}
    for size in (1, 2):
        for chosen in itertools.combinations(["regularizer", *heads], size):
            settings = {"method": {"SimCLR": "simclr", "Barlow Twins": "barlow_twins"}[method]}
            if stack := [heads[name] for name in chosen if name in heads]:
                settings["projector"] = stack
            if "regularizer" in chosen:
                settings |= regularizer("bottleneck", weight)
            cells[f"{method}, {' and '.join(chosen)}"] = Cell("plain", settings)
    return cells


def digits(strength: float, drop_rate: float, **settings: object) -> Cell:
    return Cell("digits", settings, {"strength": strength, "drop_rate": drop_rate})


HEADS = {"heads": True}
PLAIN = {"SimCLR": Cell("plain", {}, HEADS)}
NON_NEGATIVE = {
    "SimCLR, non-negative": Cell("plain", {"projector": "nonneg"}, HEADS),
    "Spectral": Cell("plain", {"loss": "spectral"}, HEADS),
    "Spectral, non-negative": Cell("plain", {"loss": "spectral", "projector": "nonneg"}, HEADS),
    "SimCLR, L1 0.03": Cell("plain", regularizer("l1", 0.03), HEADS),
    "SimCLR, L1 0.3": Cell("plain", regularizer("l1", 0.3), HEADS),
}
LDREG = {
    "SimCLR, LDReg": Cell("plain", regularizer("ldreg", 0.1)),
    # The weight at which the paper's effective rank falls to 1.
    "SimCLR, LID minimized": Cell("plain", regularizer("ldreg", 1.0, variant="minimize")),
    "BYOL": Cell("plain", BYOL),
    "BYOL, LDReg": Cell("plain", {**BYOL, **regularizer("ldreg", 0.01)}),
    # The larger of the paper's two weights.
    "BYOL, variance-covariance": Cell("plain", {**BYOL, **regularizer("variance_covariance", 0.1)}),
}
BOTTLENECK = {
    **bottleneck("SimCLR", weight=0.1, levels=5, k=256, hidden=[]),
    "Barlow Twins": Cell("plain", {"method": "barlow_twins"}),
    **bottleneck("Barlow Twins", weight=1.0, levels=3, k=64, hidden=[512]),
}
HEAD = {
    "Digits, strength 0.05": digits(0.05, 0.0),
    "Digits, strength 0.3": digits(0.3, 0.0),
    "Digits": digits(1.0, 0.0),
    "Digits, dropped 20%": digits(1.0, 0.2),
    "Digits, dropped 60%": digits(1.0, 0.6),
    "Digits, dropped 20%, no head": digits(1.0, 0.2, projector="none"),
    "Digits, dropped 20%, reweighting": digits(1.0, 0.2, projector="reweight"),
    "Coarse, SupCon": Cell("coarse", {"method": "supcon"}),
    "Coarse, supervised": Cell("coarse", {"method": "supervised"}),
    "Frames, with a head": Cell("spurious", {"method": "supervised"}),
    "Frames, no head": Cell("spurious", {"method": "supervised", "projector": "none"}),
}
CLAIMS = {
    "non_negative": PLAIN | NON_NEGATIVE,
    "ldreg": PLAIN | LDREG,
    "bottleneck": PLAIN | BOTTLENECK,
    "head": PLAIN | HEAD,
}
CELLS = {name: cell for cells in CLAIMS.values() for name, cell in cells.items()}
