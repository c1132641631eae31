"""Tells which of several models is the most accurate, if the labels can."""

import itertools
from collections.abc import Mapping
from typing import Any

from keras_ssl.evaluation._outcomes import BALANCED, Outcome


def rank(outcomes: Mapping[str, Outcome]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Each model's accuracy, the best first, and the gap within each pair.

    The accuracy is the mean of both balanced probes. So no probe is picked by its score, and
    much of each probe's own luck averages out, which a hundred labels cannot do without.
    """
    accuracies = {name: outcome.accuracy(*BALANCED) for name, outcome in outcomes.items()}
    order = sorted(accuracies, key=lambda name: -accuracies[name].value)
    gaps = []
    for ahead, behind in itertools.combinations(order, 2):
        gap = outcomes[ahead].gap(outcomes[behind], *BALANCED, among=len(order))
        gaps.append({"ahead": ahead, "behind": behind, **gap._asdict(), "is_clear": gap.low > 0})
    models = [
        {"model": name, **dict(zip(("accuracy", "low", "high"), accuracies[name], strict=True))}
        for name in order
    ]
    return models, gaps
