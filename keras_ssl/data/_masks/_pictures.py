"""Masks that are images: grey values, indices into a palette, or colours."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from keras_ssl._base import file_kinds, notes
from keras_ssl.data._images._decoders._decoder import MOST_PIXELS, TOO_LARGE, UnreadableError
from keras_ssl.data._masks._format import Format, Size, Survey, check_count, check_size, runs
from keras_ssl.data._masks._legend import GREY, TRANSPARENT, Mark
from keras_ssl.data._masks._matching import FRAME, bare_stem, stem

_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG")
# Values that lie on slopes: a thin border gives one or two, a blend more, and a photo very many.
_FEW_SLOPES, _MANY_SLOPES = 3, 64
# Nobody would choose these greys to be seen, so they are indices.
_DARK = range(GREY, 25 * GREY, GREY)


class Pixel(NamedTuple):
    """What a code is in its own file. What it means depends on the whole set."""

    value: int | None
    colour: int | None
    is_index: bool = False


class Picture(NamedTuple):
    # Grey values, indices, or 0xAARRGGBB.
    codes: np.ndarray
    palette: np.ndarray | None
    mode: str
    is_jpeg: bool

    def shades(self) -> np.ndarray:
        return self.codes if self.palette is None else self.palette[self.codes]

    def pixel(self, code: int) -> Pixel:
        if self.mode not in ("P", "RGB"):
            return Pixel(code, Mark.grey(code).colour)
        argb = code if self.palette is None else int(self.palette[code])
        colour = argb & 0xFFFFFF if argb >> 24 else TRANSPARENT
        return Pixel(None, colour) if self.palette is None else Pixel(code, colour, True)


class Pictures(Format):
    def __init__(self, root: Path, names: Sequence[str], ids: Sequence[str], mode: str) -> None:
        """`mode` is that of the masks that a model was fitted on, or empty."""
        images = {FRAME.sub("", x).rpartition("/")[2] for x in ids}
        jpegs = {x for x in names if x.lower().endswith((".jpg", ".jpeg"))}
        photos = {x for x in jpegs if x.rpartition("/")[2] in images}
        # The photos themselves may lie among their masks.
        if {*map(stem, photos)} & {bare_stem(x) for x in names if x not in jpegs}:
            names = [x for x in names if x not in photos]
        stacks = {stem(FRAME.sub("", x)) for x in ids if FRAME.search(x)}
        self.paths, self._frames, self._fitted_mode = {}, {}, mode
        for name in names:
            count = 1
            if stacks & {stem(name), bare_stem(name)}:
                with _opened(root / name) as image:
                    count = getattr(image, "n_frames", 1)
            for frame in range(count):
                key = f"{name}#{frame + 1}" if count > 1 else name
                self.paths[key], self._frames[key] = root / name, frame

    def survey(self, sizes: Mapping[str, Size]) -> Survey:
        seen, modes = self._scanned(sizes)
        pixels = {x for each in seen for x in each}
        # Transparent is the black of other files, unless black is also drawn on it.
        is_apart = any({0, TRANSPARENT} <= {x.colour for x in each} for each in seen)
        marks, mode = _by_index(pixels) or _by_colour(
            pixels, is_apart or self._fitted_mode == "RGBA"
        )
        _check_alike({x: {marks[pixel] for pixel in each} for each, x in seen.items()}, modes)
        found = sorted({*marks.values()}, key=lambda x: (x.value, x.colour))
        if mode == "L" and ({*modes.values()} == {"1"} or "I;16" in modes.values()):
            mode = "I;16" if "I;16" in modes.values() else "1"

        def read(name: str, size: Size) -> tuple[np.ndarray, Callable[[int], Mark]]:
            picture = self._decoded(name, size)
            return picture.codes, lambda code: marks[picture.pixel(code)]

        return Survey(found, mode, _usually_ignored(found, mode), read)

    def _scanned(
        self, sizes: Mapping[str, Size]
    ) -> tuple[dict[frozenset[Pixel], Path], dict[Path, str]]:
        """A file for each set of pixels that any holds, and the mode of each file."""
        seen: dict[frozenset[Pixel], Path] = {}
        known: dict[Pixel, Pixel] = {}
        modes, doubts, solid, kinds = {}, {}, set(), set()
        for name, size in sizes.items():
            path, picture = self.paths[name], self._decoded(name, size)
            if picture.is_jpeg:
                raise ValueError(
                    f"{path} is a JPEG image, whose compression blends the classes. Expected a "
                    "format without loss. Export the masks again as PNG, from their source."
                )
            distinct, places, lengths = runs(picture.codes)
            check_count(path, len(distinct) - 1)
            # Files share the objects, so that each adds only references.
            pixels = [known.setdefault(x, x) for x in map(picture.pixel, distinct.tolist())]
            kinds |= {x.value if x.colour is None else x.colour for x in pixels}
            check_count(path, len(kinds) - 1)
            is_blend = _blends(picture, distinct, np.bincount(places, lengths))
            if is_blend.sum() >= _MANY_SLOPES:
                raise _blended(path, len(distinct))
            shades = distinct if picture.palette is None else picture.palette[distinct]
            solid |= {*shades[~is_blend].tolist()}
            if is_blend.sum() >= _FEW_SLOPES:
                doubts[path] = shades[is_blend], len(distinct)
            modes[path] = picture.mode
            seen.setdefault(frozenset(pixels), path)
        for path, (shades, count) in doubts.items():
            # A speck of a class that covers an area elsewhere is no blend.
            if len({*shades.tolist()} - solid) >= _FEW_SLOPES:
                raise _blended(path, count)
        return seen, modes

    def _decoded(self, name: str, size: Size) -> Picture:
        with _opened(path := self.paths[name]) as file:
            file.seek(self._frames[name])
            if file.height * file.width > MOST_PIXELS:
                raise UnreadableError(TOO_LARGE)
            # Pillow would keep only the high bytes.
            if file.mode.startswith("RGB") and ";16" in str(getattr(file, "tile", "")):
                raise UnreadableError("it has several channels of 16 bits")
            picture = _picture_of(ImageOps.exif_transpose(file), file.format in ("JPEG", "MPO"))
        check_size(path, picture.codes.shape[:2], size)
        return picture


class TwoTones(Pictures):
    """The ground truth of anomalies, whose edges may be soft."""

    def survey(self, sizes: Mapping[str, Size]) -> Survey:
        marks = [Mark.grey(0), Mark.grey(255)]
        brightest = max(self._brightness(*each).max() for each in sizes.items())

        def read(name: str, size: Size) -> tuple[np.ndarray, Callable[[int], Mark]]:
            top = (x := self._brightness(name, size)).max()
            # Where no pixel of the set is bright, the values are indices.
            half = 0 if top == 1 or brightest < 128 else 127 if top < 256 else 32767
            return x > half, marks.__getitem__

        return Survey(marks, "L", None, read)

    def _brightness(self, name: str, size: Size) -> np.ndarray:
        x = (picture := self._decoded(name, size)).shades()
        if picture.mode not in ("P", "RGB"):
            return x
        light, alpha = np.maximum.reduce([x >> shift & 255 for shift in (0, 8, 16)]), x >> 24
        return alpha if not light.any() and not alpha.all() else light * alpha // 255


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except Exception as error:  # Damage shows up as almost any error.
        if isinstance(error, UnreadableError | Image.DecompressionBombError):
            why = str(error) if isinstance(error, UnreadableError) else TOO_LARGE
        else:
            kind = file_kinds.describe_file(path) if path.is_file() else "missing"
            why = f"it is {kind}" + ", damaged or of a rare variant" * kind.endswith("image")
        raise ValueError(
            f"Cannot read the mask {path}: {why}. Expected a PNG or TIFF of whole numbers or of "
            "8-bit colours. Export it again, or remove it."
        ) from error


def _picture_of(image: Image.Image, is_jpeg: bool) -> Picture:
    if image.mode == "P":
        colours = Image.frombytes("P", (256, 1), bytes(range(256)))
        colours.putpalette(image.getpalette("RGBA") or [], "RGBA")
        colours.info = image.info
        return Picture(np.asarray(image), _packed(colours)[0], "P", is_jpeg)
    if image.mode in ("1", "L"):
        return Picture(np.asarray(image.convert("L")), None, image.mode, is_jpeg)
    if image.mode[0] not in "IF":
        return Picture(_packed(image), None, "RGB", is_jpeg)
    x = np.asarray(image)
    if not 0 <= x.min() <= x.max() <= 65535 or (x != x.astype(np.uint16)).any():
        raise UnreadableError("it has values other than whole numbers from 0 to 65,535")
    return Picture(x.astype(np.uint16), None, "I;16", is_jpeg)


def _packed(image: Image.Image) -> np.ndarray:
    """0xAARRGGBB, and 0 for whatever colour hides under full transparency."""
    x = np.frombuffer(image.convert("RGBA").tobytes("raw", "BGRA"), "<u4")
    return (x * (x > 0xFFFFFF)).reshape(image.height, image.width)


def _blends(picture: Picture, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each code, whether most of its pixels lie between a higher neighbour and a lower one."""
    x = picture.shades()
    is_slope = np.zeros(x.shape, bool)
    for y, out in (x, is_slope), (x.T, is_slope.T):
        up, down = y[1:] > y[:-1], y[1:] < y[:-1]
        out[1:-1] |= up[1:] & up[:-1] | down[1:] & down[:-1]
    places = np.searchsorted(distinct, picture.codes[is_slope])
    found = 2 * np.bincount(places, minlength=len(distinct)) > counts
    # Classes as fine as the pixels have slopes by chance, but fewer than a grey photo has.
    is_fine = 2 * np.count_nonzero((x[1:, 1:] == x[1:, :-1]) & (x[1:, 1:] == x[:-1, 1:])) < x.size
    return found & (not is_fine or (picture.mode != "I;16" and found.sum() >= _MANY_SLOPES))


def _blended(path: Path, count: int) -> ValueError:
    return ValueError(
        f"{path} has {count} values or colours, some of them blended from their neighbours. "
        "Expected one for each class. Export the masks without antialiasing, and resize them only "
        "by nearest neighbour."
    )


def _by_index(pixels: set[Pixel]) -> tuple[dict[Pixel, Mark], str] | None:
    """Unless the indices say nothing, as when an optimizer gave each file its own palette."""
    pairs = {(x.value, x.colour) for x in pixels if x.is_index}
    palette, others = dict(pairs), {x for x in pixels if not x.is_index}
    colours = {max(x or 0, 0) for x in palette.values()}
    if not pairs or len(palette) < len(pairs) or any(x.value is None for x in others):
        return None
    # An optimizer also turns grey values into a palette of greys.
    is_grey = all(x % GREY == 0 for x in colours)
    if is_grey and len(colours) > 1 and (others or any(x in _DARK for x in colours)):
        return None
    # Or colours that happen to be grey into a file of greys.
    if any(x.colour in colours and palette.get(x.value, -2) not in (x.colour, -1) for x in others):
        return None
    return {x: Mark(str(x.value), x.value, palette.get(x.value)) for x in pixels}, "P"


def _by_colour(pixels: set[Pixel], keeps_transparent: bool) -> tuple[dict[Pixel, Mark], str]:
    colours = {x: (x.colour or 0) if keeps_transparent else max(x.colour or 0, 0) for x in pixels}
    if all(x % GREY == 0 for x in colours.values()):
        values = {x: colours[x] // GREY if x.colour is not None else x.value for x in pixels}
        return {x: Mark.grey(value or 0) for x, value in values.items()}, "L"
    marks = {x: Mark.grey(x.value or 0) for x in pixels if x.colour is None}
    marks = {x: Mark.coloured(colours[x]) for x in pixels} | marks
    return marks, "RGBA" if keeps_transparent else "RGB"


def _check_alike(held: dict[Path, set[Mark]], modes: dict[Path, str]) -> None:
    """Files of two conventions would have one class read as two."""
    coloured = [x for x in held if any(mark.value is None for mark in held[x])]
    marks = {mark for x in held if modes[x] in ("P", "RGB") for mark in held[x]}
    for path, own in held.items():
        if coloured and any(x.colour is None or x.colour in _DARK for x in own - marks):
            other = next((x for x in coloured if modes[x] in ("P", "RGB")), coloured[0])
            raise ValueError(
                f"{path} holds class numbers, and {other} holds colours. Expected one kind of "
                "mask. Export them all in the same way."
            )
    values = {frozenset(x.value for x in own if x.value != 0): path for path, own in held.items()}
    if values.keys() - {frozenset()} == {frozenset([1]), frozenset([255])}:
        notes.warn(
            f"{values[frozenset([1])]} marks with 1, and {values[frozenset([255])]} with 255. "
            "If both mean the foreground, export all the masks in the same way."
        )


def _usually_ignored(marks: list[Mark], mode: str) -> Mark | None:
    """The top value, beside indices. Beside 0 alone, or greys far apart, it is a class."""
    values = {x.value for x in marks if x.value is not None}
    top = 255 if max(values, default=0) <= 255 else 65535
    gaps = np.diff(sorted({0, *values} - {top}))
    if values == {0, 1} or not (gaps < (top if mode == "P" else top // 10)).any():
        return None
    return marks[-1] if top in values else Mark(str(top), top)
