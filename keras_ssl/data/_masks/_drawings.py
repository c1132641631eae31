"""Masks that are outlines in JSON: COCO's and LabelMe's."""

import base64
import collections
import contextlib
import functools
import io
import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from keras_ssl._base import notes
from keras_ssl.data._layout._names import listed
from keras_ssl.data._masks._format import VOID, Format, Size, Survey, check_count, check_size
from keras_ssl.data._masks._legend import Mark

BACKGROUND = Mark("background", 0, 0)
_RESERVED = {"background": BACKGROUND, "_background_": BACKGROUND, "__background__": BACKGROUND}
_RESERVED[VOID.name] = VOID
_FARTHEST = 1e6
# Polygons are drawn up to five times finer, within this many pixels.
_MOST_SUBPIXELS = 20_000_000

Json = dict[str, Any]
# Paints one shape on a canvas, with a code.
Paint = Callable[[ImageDraw.ImageDraw, int], None]


class Drawing(NamedTuple):
    size: Size
    # Later ones cover earlier ones.
    shapes: list[tuple[Mark, Paint]]
    has_no_area: bool = False


class Drawings(Format):
    def __init__(self) -> None:
        self.paths = {}
        self._loaders: dict[str, Callable[[Size], Drawing]] = {}

    def add_labelme(self, name: str, path: Path) -> None:
        self.paths[name] = path
        self._loaders[name] = lambda size: _labelme(load(path), size)

    def add_coco(self, name: str, path: Path, content: Json) -> None:
        with _blaming(path):
            if content["annotations"] and not any(map(_is_outlined, content["annotations"])):
                raise ValueError("it has only boxes or other notes, and no `segmentation`")
            marks = {str(x["id"]): _mark(x["name"], int(x["id"])) for x in content["categories"]}
            # Categories of one name are one class.
            first = {x.name: x for x in reversed(marks.values())}
            objects = collections.defaultdict(list)
            for each in content["annotations"]:
                if (category := str(each["category_id"])) not in marks:
                    raise ValueError(f"category {category} is used, but not listed")
                objects[str(each["image_id"])].append((first[marks[category].name], each))
            for image in content["images"]:
                key = str(PurePosixPath(name).parent / image["file_name"].replace("\\", "/"))
                if key in self.paths:
                    raise ValueError(f"{key} is listed twice, here or in {self.paths[key]}")
                self.paths[key] = path
                self._loaders[key] = functools.partial(_coco, image, objects[str(image["id"])])

    def survey(self, sizes: Mapping[str, Size]) -> Survey:
        marks, doubtful = {BACKGROUND.name: BACKGROUND}, []
        for name, size in sizes.items():
            drawing, _ = self._drawn(name, size)
            marks = {x.name: x for x, _ in drawing.shapes if x != VOID} | marks
            check_count(self.paths[name], len(marks))
            doubtful += [name] * drawing.has_no_area
        if doubtful:
            notes.warn(
                f"Some shapes in {listed(doubtful)} have no outline. Lines and points are left "
                "out, and the pixels of a box without an outline are ignored."
            )

        def read(name: str, size: Size) -> tuple[np.ndarray, Callable[[int], Mark]]:
            drawing, canvas = self._drawn(name, size)
            shown = [BACKGROUND, *(marks.get(x.name, x) for x, _ in drawing.shapes)]
            return np.asarray(canvas), shown.__getitem__

        order = sorted(marks.values(), key=lambda x: (x != BACKGROUND, x.value or 0, x.name))
        return Survey(order, "P", VOID, read)

    def _drawn(self, name: str, size: Size) -> tuple[Drawing, Image.Image]:
        path = self.paths[name]
        what = path if name.endswith(path.name) else f"The mask of {name} in {path}"
        with _blaming(what):
            drawing = self._loaders[name](size)
        check_size(what, drawing.size, size)
        canvas = Image.new("I", size[::-1])
        with _blaming(what):
            for code, (_, paint) in enumerate(drawing.shapes, 1):
                paint(ImageDraw.Draw(canvas), code)
        return drawing, canvas


def load(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} cannot be read as JSON: {error}. Expected a file of COCO or LabelMe, in "
            "UTF-8. Export it again, or remove it."
        ) from error


def decode_runs(counts: str | list[int], size: Size) -> np.ndarray:
    """COCO's run-length encoding, whose runs go down the columns and start with background."""
    lengths = _decompressed(counts) if isinstance(counts, str) else counts
    if min(lengths, default=0) < 0 or sum(lengths) != math.prod(size):
        raise ValueError(f"its runs do not add up to {size[1]}x{size[0]} pixels")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size, order="F")


def _decompressed(text: str) -> list[int]:
    """Signed numbers in groups of five bits. From the fourth on, each is a difference."""
    lengths: list[int] = []
    number = bits = 0
    for group in (ord(x) - 48 for x in text):
        if not 0 <= group < 64 or bits > 30:
            raise ValueError("its compressed runs are damaged")
        number, bits = number | (group & 31) << bits, bits + 5
        if group < 32:
            number -= (group >= 16) << bits
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = bits = 0
    return lengths


@contextlib.contextmanager
def _blaming(what: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # JSON of another structure fails with almost any error.
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{what} cannot be used: {why}. Expected outlines or masks as COCO or LabelMe has "
            "them. Export the labels again, for segmentation."
        ) from error


def _mark(label: object, number: int | None = None) -> Mark:
    if label is None or not (name := str(label).strip()):
        raise ValueError("a class has no name")
    return _RESERVED.get(name.lower(), Mark(name, int(name) if name.isdecimal() else number))


def _points(numbers: Any) -> np.ndarray:
    points = np.array(numbers, float).reshape(-1, 2)
    if not (abs(points) <= _FARTHEST).all():
        raise ValueError(f"a coordinate is no number, or is beyond {_FARTHEST:,.0f}")
    return points


def _is_outlined(annotation: Json) -> bool:
    return any(annotation.get("segmentation") or ())


def _coco(image: Json, objects: list[tuple[Mark, Json]], wanted: Size) -> Drawing:
    size = int(image.get("height") or wanted[0]), int(image.get("width") or wanted[1])
    # An object that has only a box is somewhere in it, so that is not background.
    boxes = [x["bbox"] for _, x in objects if not _is_outlined(x) and x.get("bbox")]
    parts: list[tuple[Mark, Any]] = [
        (VOID, [x, y, x + w, y, x + w, y + h, x, y + h]) for x, y, w, h in boxes
    ]
    # COCO has no order, so crowds and large objects go beneath what they could hide.
    for mark, each in sorted(objects, key=_depth, reverse=True):
        if _is_outlined(each):
            found = each["segmentation"]
            is_several = isinstance(found, list) and isinstance(found[0], list)
            parts += [(mark, x) for x in (found if is_several else [found])]
    shapes: list[tuple[Mark, Paint]] = [
        (mark, functools.partial(_runs if isinstance(x, dict) else _polygon, x, size))
        for mark, x in parts
    ]
    return Drawing(size, shapes, bool(boxes))


def _depth(pair: tuple[Mark, Json]) -> tuple[bool, float]:
    return pair[1].get("iscrowd") in (1, "1"), float(pair[1].get("area") or 0)


def _runs(encoded: Json, size: Size, draw: ImageDraw.ImageDraw, code: int) -> None:
    if tuple(encoded["size"]) != size:
        raise ValueError(f"its runs have the `size` {encoded['size']}, and not {list(size)}")
    draw.bitmap((0, 0), Image.fromarray(decode_runs(encoded["counts"], size)), code)


def _polygon(numbers: list[float], size: Size, draw: ImageDraw.ImageDraw, code: int) -> None:
    """COCO's covers the pixels whose centres it holds. Pillow's would add all that it touches."""
    if len(points := _points(numbers)) < 3:
        return
    low, high = np.clip([points.min(0), points.max(0) + 1], 0, size[::-1]).astype(int)
    if area := math.prod(box := (high - low).tolist()):
        scale = next((x for x in (5, 3) if x * x * area <= _MOST_SUBPIXELS), 1)
        fine = Image.new("1", (box[0] * scale, box[1] * scale))
        ImageDraw.Draw(fine).polygon(((points - low) * scale).ravel().tolist(), 1)
        draw.bitmap(low.tolist(), fine.resize(tuple(box), Image.Resampling.NEAREST), code)


def _labelme(content: Json, wanted: Size) -> Drawing:
    size = int(content.get("imageHeight") or wanted[0]), int(content.get("imageWidth") or wanted[1])
    shapes: list[tuple[Mark, Paint]] = []
    for shape in content["shapes"]:
        if (kind := shape.get("shape_type") or "polygon") in _SHAPES:
            paint = functools.partial(_SHAPES[kind], shape, _points(shape["points"]))
            shapes.append((_mark(shape["label"]), paint))
        elif kind not in ("line", "linestrip", "point", "points"):
            raise ValueError(f"a shape has the unknown type {kind!r}")
    return Drawing(size, shapes, len(shapes) < len(content["shapes"]))


def _outline(shape: Json, points: np.ndarray, draw: ImageDraw.ImageDraw, code: int) -> None:
    if len(points) > 2:
        draw.polygon(points.ravel().tolist(), code)


def _rectangle(shape: Json, points: np.ndarray, draw: ImageDraw.ImageDraw, code: int) -> None:
    draw.rectangle([*points.min(0), *points.max(0)], code)


def _circle(shape: Json, points: np.ndarray, draw: ImageDraw.ImageDraw, code: int) -> None:
    draw.circle(points[0].tolist(), math.dist(points[0], points[1]), code)


def _bitmap(shape: Json, points: np.ndarray, draw: ImageDraw.ImageDraw, code: int) -> None:
    with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as image:
        inside = np.asarray(image.convert("L")) > 0
    draw.bitmap(points.min(0).astype(int).tolist(), Image.fromarray(inside), code)


_SHAPES = {"polygon": _outline, "rectangle": _rectangle, "circle": _circle, "mask": _bitmap}
_SHAPES |= {"oriented_rectangle": _outline, "rotation": _outline}
