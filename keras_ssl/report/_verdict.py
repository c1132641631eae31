"""Which of several models should be used? The page and the terminal say the same."""

from collections.abc import Mapping
from typing import Any

from keras_ssl._base.run_record import describe_test
from keras_ssl.report._answer import Answer

Row = Mapping[str, Any]

# Smaller ratios of speed may be the machine's own noise.
_MUCH_FASTER = 1.5
# With a wider interval than this, a tie says more of the labels than of the models.
_WIDEST_USEFUL = 0.06


def verdict(found: Row) -> Answer:
    """`found` is what `runs.compare` returns."""
    leader, *others = found["models"]
    basis = (
        f"Tested on {describe_test(found['test_images'], found['folds'], found['groups'])}. "
        "Accuracy is the mean of a kNN and a linear probe, and each class counts the same."
    )
    if not others:
        return Answer("unclear", f"{leader['model']} scores {leader['accuracy']:.1%}.", [basis])
    gaps = {gap["behind"]: gap for gap in found["gaps"] if gap["ahead"] == leader["model"]}
    details = [_gap(leader, other, gaps[other["model"]]) for other in others]
    tied = [other for other in others if not gaps[other["model"]]["is_clear"]]
    if not tied:
        return Answer("good", f"{leader['model']} is the most accurate.", [*details, basis])
    fastest = max(tied, key=lambda row: row["images_per_second"])
    if (ratio := fastest["images_per_second"] / leader["images_per_second"]) > _MUCH_FASTER:
        details.append(
            f"{fastest['model']} runs {ratio:,.1f} times as fast, and is the better choice if you "
            f"can risk losing up to {100 * gaps[fastest['model']]['high']:.1f} points."
        )
    if any(gaps[x["model"]]["high"] - gaps[x["model"]]["low"] > _WIDEST_USEFUL for x in tied):
        unit = "labelled images" if found["groups"] is None else "groups"
        details.append(f"Four times as many {unit} would about halve the intervals.")
    names = " or ".join(other["model"] for other in tied)
    headline = f"These labels cannot tell {leader['model']} from {names}."
    return Answer("unclear", headline, [*details, basis])


def _gap(leader: Row, other: Row, gap: Row) -> str:
    return (
        f"{leader['model']} leads {other['model']} by {100 * gap['value']:.1f} points (95% "
        f"interval {100 * gap['low']:+.1f} to {100 * gap['high']:+.1f}), which is "
        f"{'beyond' if gap['is_clear'] else 'within'} noise."
    )
