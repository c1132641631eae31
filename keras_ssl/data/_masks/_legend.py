"""What each class is in a user's masks, and how to write one like them."""

import colorsys
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from keras_ssl._base import checks

MOST_CLASSES = 1000
# Colours are 0xRRGGBB, so a grey is its value times `GREY`.
GREY, TRANSPARENT = 0x010101, -1


class Mark(NamedTuple):
    """How a mask shows one class. A format may lack the value, the colour or both."""

    name: str
    value: int | None = None
    colour: int | None = None

    @classmethod
    def grey(cls, value: int) -> Self:
        return cls(str(value), value, value * GREY if value < 256 else None)

    @classmethod
    def coloured(cls, colour: int) -> Self:
        return cls("transparent" if colour == TRANSPARENT else f"#{colour:06x}", None, colour)


@dataclasses.dataclass(frozen=True)
class Legend:
    """What each class is in the user's masks. It is stored with a model.

    Attributes:
        names: Those of COCO or LabelMe, or else each value or colour as text.
        values: Each class's grey value or index.
        palette: Each class's colour.
        mode: Pillow's, of the masks that it writes.
        ignored: What the pixels without a class show.
    """

    names: tuple[str, ...]
    values: tuple[int, ...]
    palette: tuple[int, ...]
    mode: str
    ignored: Mark | None = None

    @classmethod
    def of(cls, marks: Sequence[Mark], mode: str, ignored: Mark | None) -> Self:
        """What is missing, or a value that is taken, is made up, so that all can be written."""
        names, values, colours = zip(*marks, *[ignored] * bool(ignored), strict=True)
        values = _filled(values, itertools.count())
        # A palette may show two indices alike.
        spare = _filled(colours, _distinct())
        colours = tuple(y if x is None else x for x, y in zip(colours, spare, strict=True))
        mode = "I;16" if mode in ("1", "L", "P") and max(values) > 255 else mode
        mode = "L" if mode == "1" and not {*values} <= {0, 255} else mode
        ignored, count = ignored and Mark(ignored.name, values[-1], colours[-1]), len(marks)
        return cls(names[:count], values[:count], colours[:count], mode, ignored)

    @classmethod
    def numbered(cls, count: int) -> Self:
        count = checks.integer("count", count, maximum=MOST_CLASSES)
        return cls.of([*map(Mark.grey, range(count))], "L", Mark.grey(top_for(count)))

    def table(self) -> dict[str, Any]:
        return {key: list(x) if isinstance(x, tuple) else x for key, x in vars(self).items()}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        names, values, palette = (tuple(table[key]) for key in ("names", "values", "palette"))
        ignored = table["ignored"] and Mark(*table["ignored"])
        return cls(names, values, palette, table["mode"], ignored)

    def marks(self) -> list[Mark]:
        return [*map(Mark, self.names, self.values, self.palette)]

    def picture(self, classes: np.ndarray) -> Image.Image:
        """A mask like the user's, from (height, width) class numbers. -1 is what is ignored."""
        least, most = -bool(self.ignored), len(self.names) - 1
        if classes.ndim != 2 or not least <= classes.min() <= classes.max() <= most:
            raise ValueError(
                f"Expected (height, width) class numbers from {least} to {most}. Received: shape "
                f"{classes.shape}, from {classes.min()} to {classes.max()}"
            )
        _, values, colours = zip(*self.marks(), *[self.ignored] * -least, strict=True)
        if self.mode.startswith("RGB"):
            return Image.fromarray(_channels(colours)[:, : len(self.mode)][classes])
        kind = {"1": bool, "I;16": np.uint16}.get(self.mode, np.uint8)
        image = Image.fromarray(np.array(values, kind)[classes])
        if self.mode == "P":
            palette = np.zeros((256, 3), np.uint8)
            palette[list(values)] = _channels(colours)[:, :3]
            image.putpalette(palette.tobytes())
        return image

    def colours(self) -> np.ndarray:
        """(classes, 3) bytes for a report: the user's own, unless those are greys or alike."""
        own = _channels(self.palette)[:, :3]
        if self.mode in ("P", "RGB", "RGBA") and len(np.unique(own, axis=0)) == len(own):
            return own
        return _channels(_filled([None] * len(own), _distinct()))[:, :3]


def top_for(count: int) -> int:
    """The usual value to ignore, beside so many classes."""
    return 255 if count <= 255 else 65535


def _channels(colours: Sequence[int]) -> np.ndarray:
    rgba = [[0] * 4 if x == TRANSPARENT else [*x.to_bytes(3), 255] for x in colours]
    return np.array(rgba, np.uint8)


def _distinct() -> Iterator[int]:
    """Black, and then hues a golden angle apart, so that the first few differ most."""
    yield 0
    for n in itertools.count():
        rgb = colorsys.hsv_to_rgb(n * 0.381966 % 1, 0.85 - n // 8 % 3 / 5, 1 - n // 4 % 4 / 6)
        yield int.from_bytes(bytes(round(255 * x) for x in rgb))


def _filled(given: Sequence[int | None], spare: Iterable[int]) -> tuple[int, ...]:
    taken = set(given)
    found: dict[int, None] = {}
    free = (x for x in spare if x not in taken and x not in found)
    for x in given:
        found[next(free) if x is None or x in found else x] = None
    return tuple(found)
