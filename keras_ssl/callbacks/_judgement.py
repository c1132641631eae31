"""What a series of checks says. The first check is of the encoder before training."""

import dataclasses
import math
from collections.abc import Sequence

from keras_ssl.callbacks._probe import Check, Probe

_REMEDIES = "Try a lower learning rate, fewer epochs or milder augmentation."


@dataclasses.dataclass(frozen=True)
class Judge:
    """`metric` is `knn`, a proxy, or `None` where only collapse counts."""

    metric: str | None
    samples: int

    @classmethod
    def of(cls, probe: Probe) -> "Judge":
        if probe.sample.teacher is not None:
            return cls("agreement", len(probe.sample.images))
        # A head is meant to discard directions, so its rank says nothing of its worth.
        proxy = "effective_rank" if probe.tap == "backbone" else None
        if probe.sample.labelled is None:
            return cls(proxy, len(probe.sample.images))
        return cls("knn", len(probe.sample.labelled[1]))

    def best(self, checks: Sequence[Check]) -> int:
        """The place of the latest sound check that was within noise of the highest before it."""
        best, highest = 0, -math.inf
        for place, check in enumerate(checks):
            if check["collapsed"]:
                continue
            value = 0.0 if self.metric is None else check[self.metric]
            highest = max(highest, value)
            if value >= highest - self._noise(highest):
                best = place
        return best

    def _noise(self, value: float) -> float:
        if self.metric == "knn":
            return math.sqrt(max(value * (1 - value), 1 / self.samples) / self.samples)
        return 0.01 if self.metric == "agreement" else 0.1 * value

    def problems(self, checks: Sequence[Check]) -> dict[str, str]:
        """What is wrong at the last check, by kind."""
        first, last = checks[0], checks[-1]
        if first is last:
            return {}
        found = {}
        if last["collapsed"]:
            how = "; ".join(f"`{tap}` {why}" for tap, why in last["collapsed"].items())
            found["collapse"] = (
                f"The encoder has collapsed at step {last['step']}: {how}. Try a lower learning "
                "rate, a larger batch, a contrastive method such as SimCLR, or the LDReg "
                "regularizer, and check that the images differ."
            )
        if self.metric not in last or self.metric not in first:
            return found
        before, now = first[self.metric], last[self.metric]
        if self.metric == "knn" and now < before - 2 * self._noise(before):
            found["worse"] = (
                f"The encoder is worse than the start at step {last['step']}: kNN accuracy fell "
                f"from {before:.1%} to {now:.1%}. {_REMEDIES}"
            )
        if self.metric == "effective_rank" and now < before / 2:
            found["worse"] = (
                f"The encoder may be worse than the start at step {last['step']}: its effective "
                f"rank, which is only a proxy, fell from {before:.1f} to {now:.1f}. {_REMEDIES}"
            )
        return found

    def news(self, checks: Sequence[Check]) -> list[str]:
        """The problems that no earlier check had."""
        known = {kind for end in range(1, len(checks)) for kind in self.problems(checks[:end])}
        return [text for kind, text in self.problems(checks).items() if kind not in known]


def figures(check: Check) -> dict[str, float]:
    return {name: value for name, value in check.items() if name not in ("step", "collapsed")}
