"""JSON and JSON lines: records, a mapping from files to labels, or Label Studio's tasks."""

import json
import re
from pathlib import Path
from typing import Any

from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats._grid import MOST_CELLS, Grid, TooLarge, text_of

# A CSV may begin with a bracket too, as in `[draft]` or `{4F2A}.jpg`.
START = re.compile(r'[\s\[]*[\[{]\s*["\]}]')
_SPACE = re.compile(r"\s*")


def grids(path: Path, text: str) -> list[Grid]:
    decoder, values, end = json.JSONDecoder(object_pairs_hook=_unambiguous), [], 0
    try:
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            value, end = decoder.raw_decode(text, space.end())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid JSON table: {error}.") from error
    found = values[0] if len(values) == 1 else values
    if isinstance(found, dict):
        if any(_headings.path_hint(key) > 1 and isinstance(found[key], str) for key in found):
            found = [found]
        elif any(isinstance(value, dict | list) for value in found.values()):
            raise ValueError(
                f"{path} nests its values under {_headings.listed(list(found), 3)}. Expected a "
                'list with a record for each image, such as [{"path": "1.jpg", "label": "cat"}], '
                'or {"1.jpg": "cat"}. In pandas, save with orient="records".'
            )
        else:
            found = list(map(list, found.items()))
    if has_header := all(isinstance(x, dict) for x in found):
        records = [record for each in found for record in _of_task(each)]
        keys = list(dict.fromkeys(key for record in records for key in record))
        if len(keys) * len(records) > MOST_CELLS:
            raise TooLarge(path, f"has {len(records):,} rows of {len(keys):,} columns")
        found = [keys, *(list(map(record.get, keys)) for record in records)]
    texts = (list(map(text_of, x if isinstance(x, list) else [x])) for x in found)
    rows = [row for row in enumerate(texts, 1 - has_header) if any(row[1]) or not row[0]]
    return [Grid(path, rows.__iter__, len(rows), has_header=has_header)]


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise ValueError(f"{key!r} has two different values")
    return found


def _of_task(task: dict[str, Any]) -> list[dict[str, Any]]:
    """A record for each annotation, if this is a task of Label Studio. Predictions are none."""
    try:
        done = [x["result"] for x in task["annotations"] if not x.get("was_cancelled")]
        # The choices of a region say nothing of the whole image.
        answers = [
            {x["from_name"]: x["value"] for x in each if [*x.get("value", ())] == ["choices"]}
            for each in done
        ]
        return [task["data"] | each for each in answers or [{}]]
    except (KeyError, TypeError, AttributeError):
        return [task]
