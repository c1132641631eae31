"""Tells which of several models is the most accurate, if the labels can."""

import itertools
from collections.abc import Mapping
from typing import Any


def rank(outcomes: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Each model's score, the best first, and the gap within each pair."""
    accuracies = {name: outcome.score() for name, outcome in outcomes.items()}
    order = sorted(accuracies, key=lambda name: -accuracies[name].value)
    gaps = []
    for ahead, behind in itertools.combinations(order, 2):
        gap = outcomes[ahead].lead(outcomes[behind], len(order))
        gaps.append({"ahead": ahead, "behind": behind, **gap._asdict(), "is_clear": gap.low > 0})
    models = [
        {"model": name, **dict(zip(("accuracy", "low", "high"), accuracies[name], strict=True))}
        for name in order
    ]
    return models, gaps
