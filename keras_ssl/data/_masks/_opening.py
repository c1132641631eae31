"""Finds the masks of a set of images, whatever their format."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base import notes
from keras_ssl.data._containers._folder import walk
from keras_ssl.data._images._decoding import has_image_ending, quietly
from keras_ssl.data._layout._names import in_order, listed
from keras_ssl.data._masks._drawings import Drawings, load
from keras_ssl.data._masks._format import VOID, Format, Size, Survey, runs
from keras_ssl.data._masks._legend import Legend, Mark
from keras_ssl.data._masks._matching import FRAME, bare_stem, match, stem
from keras_ssl.data._masks._numbering import number
from keras_ssl.data._masks._pictures import Pictures, TwoTones

_EXPECTED = "Expected a folder of mask images or of LabelMe's files, or a JSON file of COCO."


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Masks:
    """The masks of some images, which are read when they are asked for.

    Attributes:
        rows: The places of the images that have a mask, ascending.
        files: All the files of masks that were found, with or without an image.
    """

    legend: Legend
    rows: np.ndarray
    files: tuple[Path, ...]
    _survey: Survey
    _masks: Mapping[int, tuple[str, Size]]
    _numbers: Mapping[Mark, int]

    def read(self, row: int) -> np.ndarray:
        """The (height, width) classes of the image at one of `rows`, with -1 where ignored."""
        if row not in self._masks:
            raise ValueError(f"Image {row} has no mask. Expected one of `rows`.")
        name, size = self._masks[row]
        codes, mark_of = self._survey.read(name, size)
        distinct, places, lengths = runs(codes)
        try:
            numbers = np.array([self._numbers[mark_of(x)] for x in distinct.tolist()], np.int16)
        except KeyError:
            raise ValueError(f"The mask {name} changed while it was in use. Run again.") from None
        return np.repeat(numbers[places], lengths).reshape(size)


def open_masks(
    source: Path,
    ids: Sequence[str],
    sizes: np.ndarray,
    *,
    ignore: str | int | None = None,
    legend: Legend | None = None,
    binary: bool = False,
) -> Masks:
    """Matches masks to images, checks them all, and finds their classes.

    Args:
        source: A folder of mask images or of LabelMe's files, or COCO's file or its folder.
        ids: The images' relative paths.
        sizes: Their upright heights and widths.
        ignore: A value, a colour, a class's name, or "none". It replaces the usual 255.
        legend: That of a fitted model, whose classes keep their numbers.
        binary: Whether to read only a background and a foreground, whose edges may be soft.
            These two are then the classes, whatever `legend` has.
    """
    if binary and str(ignore).lower() != "none":
        raise ValueError("Masks of anomalies have no value to ignore. Drop --ignore.")
    found = _format_of(Path(source), ids, TwoTones if binary else Pictures, legend)
    if not (pairs := match(ids, [*found.paths])):
        raise _no_match(source, found, ids)
    rows = [row for row, each in enumerate(ids) if each in pairs]
    masks = {row: (pairs[ids[row]], (int(sizes[row][0]), int(sizes[row][1]))) for row in rows}
    with quietly():
        survey = found.survey(dict(masks.values()))
    if strays := sorted(found.paths.keys() - pairs.values()):
        notes.warn(f"Left out the masks in {source} that have no image: {listed(strays)}.")
    if binary:
        legend = Legend.of([Mark.grey(0), Mark.grey(255)], "L", None)
        numbers = {x: min(place, 1) for place, x in enumerate(survey.marks)} | {VOID: -1}
    else:
        legend, numbers = number(survey, ignore, legend)
    files = tuple(dict.fromkeys(found.paths.values()))
    return Masks(legend, np.array(rows), files, survey, masks, numbers)


def may_have_masks(source: Path, ids: Sequence[str], root: str | None) -> np.ndarray:
    """By their stems alone, before any image is decoded. `root` is the folder of the images."""
    found = _format_of(Path(source), ids, Pictures, None)
    stems = {FRAME.sub("", get(name)) for name in found.paths for get in (stem, bare_stem)}
    has_mask = np.array([stem(x) in stems for x in ids], bool)
    if root and Path(root).resolve() in Path(source).resolve().parents:
        # Masks in a folder among the images are no images.
        own = {path.resolve() for path in found.paths.values()}
        has_mask &= [(Path(root).resolve() / x) not in own for x in ids]
    if not has_mask.any():
        raise _no_match(source, found, ids)
    return has_mask


def _no_match(source: Path, found: Format, ids: Sequence[str]) -> ValueError:
    return ValueError(
        f"No mask in {source} belongs to an image. The masks are {listed(found.paths)}, and "
        f"the images are {listed(ids)}. Expected the same stems, as in `1.png` or `1_mask.png` "
        "for `1.jpg`. Rename the masks, or give those of these images."
    )


def _format_of(
    source: Path, ids: Sequence[str], pictures: type[Pictures], legend: Legend | None
) -> Format:
    if not source.exists():
        raise ValueError(f"{source} does not exist. {_EXPECTED}")
    root = source if source.is_dir() else source.parent
    names = sorted(walk(source), key=in_order) if source.is_dir() else [source.name]
    drawings = Drawings()
    for name in names:
        if name.lower().endswith(".json") and isinstance(content := load(root / name), dict):
            if "shapes" in content:
                drawings.add_labelme(name, root / name)
            elif "images" in content and "annotations" in content:
                drawings.add_coco(name, root / name, content)
    # Images beside outlines are the photos.
    if drawings.paths:
        return drawings
    if images := [x for x in names if has_image_ending(x)]:
        return pictures(root, images, ids, legend.mode if legend else "")
    others = f", only {listed(names)}" * bool(names)
    raise ValueError(f"There are no masks in {source}{others}. {_EXPECTED}")
