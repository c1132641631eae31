"""The samples of WebDataset shards, in which `key.cls` or `key.json` describes `key.jpg`."""

import collections
import json
import re
import warnings
from collections.abc import Sequence

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers import _columns
from keras_ssl.data._containers._packed import Reader
from keras_ssl.data._images._decoding import has_image_ending
from keras_ssl.data._layout import _masks
from keras_ssl.data._layout._entries import Labels
from keras_ssl.data._listing import Assumption

# A field is an ending, which one word may precede as in `1.seg.png`. `cat.0` is a key.
_KEY_AND_FIELD = re.compile(r"(.*?[^/])\.((?:[A-Za-z_]+\.)?\w+)", re.DOTALL)
_MOST_HEADINGS = 200


class Samples:
    """It is shown each member of a shard, and then picks that shard's images."""

    def __init__(self, config: DataConfig, subject: object) -> None:
        self._config, self._subject = config, subject
        self._asked = [x for x in (config.label_column, config.group_column) if x]
        self.headings: dict[str, bool] = {}
        self.assumptions: dict[Assumption, None] = {}
        # Under each heading that matters: by key in this shard, and by image in all shards.
        self._seen: dict[str, dict[str, str]] = collections.defaultdict(dict)
        self._cells: dict[str, list[str | None]] = {}
        self._count, self._unread, self._has_samples = 0, list[str](), False

    @property
    def has_cells(self) -> bool:
        """Whether this shard has labels or groups."""
        return bool(self._seen)

    def see(self, name: str, read: Reader) -> None:
        key, field = _split(name)
        if not field or has_image_ending(name):
            return
        values: dict[str, object] = {}
        if field.endswith("json"):
            content = read()
            try:
                values = each if isinstance(each := json.loads(content), dict) else {}
            except (ValueError, RecursionError):
                self._unread.append(name)
        elif self._matters(field):
            values = {field: read()}
        for heading, value in values.items():
            if self._matters(heading) and (text := _columns.cell(value)):
                self._seen[heading][key] = text

    def images(self, names: Sequence[str], may_be_samples: bool) -> list[int]:
        """The places of the shard's members that are not sidecars."""
        seen, self._seen = self._seen, collections.defaultdict(dict)
        places = self._without_sidecars(names, seen) if may_be_samples else None
        self._has_samples |= places is not None
        places = list(range(len(names))) if places is None else places
        for heading in {*seen, *self._cells}:
            column = self._cells.setdefault(heading, [None] * self._count)
            column += (seen[heading].get(_split(names[place])[0]) for place in places)
        self._count += len(places)
        return places

    def column(self, wanted: str | None) -> list[str | None] | None:
        """The cell of each image that was picked."""
        return self._cells.get(_columns.named(wanted, self._cells) or "")

    def labels(self) -> Labels | None:
        if not self._has_samples:
            self.headings.clear()
            return None
        if self._unread:
            count, first = len(self._unread), self._unread[0]
            warnings.warn(
                f"Ignored {count} files that are not JSON, such as {first}.", stacklevel=2
            )
        filled = sorted(heading for heading, cells in self._cells.items() if any(cells))
        candidates = list(filter(_columns.looks_like_labels, filled))
        heading = _columns.label_column(candidates, self.headings, self._config, self._subject)
        if heading is None:
            return None
        if heading not in filled:
            raise ValueError(
                f"No image of {self._subject} has one word or number as its {heading!r}. Give "
                f"--label-column another of {list(self.headings)}."
            )
        return _columns.labels(self._cells[heading], f"each sample's `{heading}`")

    def _matters(self, heading: str) -> bool:
        if (known := self.headings.get(heading)) is not None:
            return known
        is_asked = any(_columns.is_meant(wanted, heading) for wanted in self._asked)
        matters = is_asked or _columns.looks_like_labels(heading)
        if matters or len(self.headings) < _MOST_HEADINGS:
            self.headings[heading] = matters
        return matters

    def _without_sidecars(
        self, names: Sequence[str], seen: dict[str, dict[str, str]]
    ) -> list[int] | None:
        """`None` if these are no samples, but the files of a folder."""
        # An array is a sample's image only if it has no picture.
        pictured = collections.Counter(_split(x)[0] for x in names if has_image_ending(x))
        counts = collections.Counter(_split(x)[0] for x in names if _is_array(x)) | pictured
        fields: dict[str, None] = {}
        is_sidecar, described = [], set()
        for name in names:
            key, field = _split(name)
            is_image = has_image_ending(name) or (_is_array(name) and key not in pictured)
            is_sidecar.append(key in counts and not is_image)
            if is_sidecar[-1] or (is_image and counts[key] > 1 and _masks.is_mask(field)):
                described.add(key)
            if is_image:
                fields[field] = None
        is_labelled = any(key in counts for cells in seen.values() for key in cells)
        if not is_labelled and 2 * len(described) <= len(counts):
            return None
        places = [place for place, sidecar in enumerate(is_sidecar) if not sidecar]
        has_several = 2 * sum(count > 1 for count in pictured.values()) > len(counts)
        if not (has_several or (self._config.path_column and not self._config.labels)):
            return places
        chosen, assumptions = _columns.image_column(fields, self._config, self._subject)
        self.assumptions |= dict.fromkeys(assumptions)
        others = fields.keys() - {chosen}
        return [place for place in places if _split(names[place])[1] not in others]


def _split(name: str) -> tuple[str, str]:
    found = _KEY_AND_FIELD.fullmatch(name)
    return (found[1], found[2].lower()) if found else (name, "")


def _is_array(name: str) -> bool:
    return name.lower().endswith(".npy")
