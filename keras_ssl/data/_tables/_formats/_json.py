"""JSON and JSON lines: records, a mapping between files and labels, or Label Studio's tasks."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats._grid import MOST_CELLS, Grid, TooLarge, text_of

# A CSV may begin with a bracket too, as in `[draft]` or `{4F2A}.jpg`.
START = re.compile(r'[\s\[]*[\[{]\s*["\]}]')
_SPACE = re.compile(r"\s*")


def grids(path: Path, text: str) -> list[Grid]:
    try:
        values = list(_values(text))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid JSON table: {error}.") from error
    found = values[0] if len(values) == 1 else values
    if isinstance(found, dict):
        lists = [x for x in found.values() if x and isinstance(x, list) and _is_nested(x[0])]
        paths = next((found[key] for key in found if _headings.path_hint(key) > 1), None)
        if isinstance(paths, str):
            found = [found]
        elif (
            _is_nested(paths)
            and not lists
            and all(isinstance(x, type(paths)) for x in found.values())
        ):
            # Columns, as pandas writes them.
            columns = {
                key: x if isinstance(x, dict) else dict(enumerate(x)) for key, x in found.items()
            }
            found = [
                {key: x.get(i) for key, x in columns.items()} for i in next(iter(columns.values()))
            ]
        elif len(lists) > 1:
            raise ValueError(
                f"{path} holds several lists, as COCO's annotations do. Expected one record for "
                'each image, such as {"path": "1.jpg", "label": "cat"}.'
            )
        elif lists:
            found = lists[0]
        elif all(isinstance(x, dict) for x in found.values()):
            found = [{"": key, **record} for key, record in found.items()]
        else:
            # Each class may have a list of its files.
            spread = [(key, x) for key in found if isinstance(found[key], list) for x in found[key]]
            return [_grid(path, list(found.items())), _grid(path, spread)]
    if not all(isinstance(x, dict) for x in found):
        return [_grid(path, [x if isinstance(x, list) else [x] for x in found])]
    records = [record for each in found for record in _of_task(each)]
    keys = list(dict.fromkeys(key for record in records for key in record))
    if len(keys) * len(records) > MOST_CELLS:
        raise TooLarge(path, f"has {len(records):,} rows of {len(keys):,} columns")
    return [_grid(path, [keys, *(list(map(x.get, keys)) for x in records)], has_header=True)]


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(object_pairs_hook=_unambiguous), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        yield value


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise ValueError(f"{key!r} has two different values")
    return found


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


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


def _grid(path: Path, rows: Sequence[Sequence[Any]], has_header: bool = False) -> Grid:
    texts = enumerate((list(map(text_of, row)) for row in rows), 1 - has_header)
    found = [row for row in texts if any(row[1]) or not row[0]]
    return Grid(path, found.__iter__, len(found), has_header=has_header)
