"""What is said of a fitted task. The page and the terminal say the same."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from keras_ssl._base.run_folder import BEST
from keras_ssl._base.run_record import describe_test, never_named, score_text, score_title
from keras_ssl.transfer.internal import TASKS

Row = Mapping[str, Any]

_HEADS = {
    "linear": "linear head",
    "knn": "vote among neighbours",
    "kernel": "kernel regression",
    "nearest": "bank of normal patches",
}


@dataclasses.dataclass
class Answer:
    # "good", "bad" or "unclear".
    tone: str
    headline: str
    details: list[str]


def of_fitted(found: Row) -> Answer:
    """From the `evaluation.json` of a fitted model."""
    settings, rows = dict(found["task"]), found["results"]
    task = TASKS[settings.pop("name")](**settings)
    details = [
        f"It has a {_HEADS[settings['kind']]} on `{found['tap']}`"
        f"{' of `best.keras`' * (found['weights'] == BEST)}, which learned from "
        f"{found['labelled_images']:,} images."
    ]
    if others := found.get("spread_over"):
        details[0] += f" By the teacher's features, labels were spread over {others:,} more."
    if removed := found.get("without_concepts"):
        details.append(
            f"It does not use these concepts: {', '.join(map(str, removed))}. If they are a "
            "shortcut, its score may fall while it gets better. They were found and taken out on "
            "all training images, so only a test split or new images score that step too."
        )
    details += task.remarks()
    if not rows:
        return Answer("unclear", "It was fitted, but has no score.", [*details, found["no_score"]])

    def score(row: Row) -> str:
        value, low, high = (score_text(row["metric"], row[x]) for x in ("value", "low", "high"))
        return f"{value} (95% interval: {low.rstrip('%')} to {high.rstrip('%')})"

    first, *others = (row for row in rows if "label" not in row)
    details.append(
        f"That procedure was tested on {describe_test(first['test_images'], first['folds'])}. No "
        "image had a part in the choice or the fit that it tested, nor had a copy of it."
    )
    details += [f"Its {score_title(row['metric'])} is {score(row)}." for row in others[1:]]
    details += [
        f"It finds {score(row)} of the images of {row['label']}, at a threshold of "
        f"{settings['threshold']:.3g}."
        for row in rows
        if "label" in row
    ]
    judged = [row["low"] > row["guessing"] for row in rows if "guessing" in row]
    details += ["That may be no better than guessing."] * (not all(judged))
    second = "".join(f", and its {score_title(x['metric'])} {score(x)}" for x in others[:1])
    headline = f"Its {score_title(first['metric'])} is {score(first)}{second}."
    tone = "good" if judged and all(judged) else "unclear"
    return Answer(tone, headline, details + never_named(rows))
