"""A class for each pixel."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import keras
import numpy as np
from PIL import Image
from scipy import special

from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Dataset, Images, Legend, Provenance, may_have_masks
from keras_ssl.evaluation.internal import (
    WORST_CASES,
    Case,
    Folds,
    LabelledSplit,
    Measured,
    Regression,
    mean_of_known,
    ratio,
    to_score,
)
from keras_ssl.transfer import _dense, _heads, _tiles
from keras_ssl.transfer._task import Makers, MaskSource, Size

# The values of the patches that teach it. More would cost time, and add little to a linear head.
_MOST_VALUES, _MOST_PATCHES = 20_000_000, 50_000
# A class with 16 times the pixels of another weighs 8 times as much.
_BALANCE = 0.25
# For each patch and feature. It is eased for a class that weighs less than `_RARE` of all.
_PENALTY, _RARE = 1.5e-5, 0.01
_MOST_TO_CROSS = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class Segment(_dense.DenseTask):
    """Gives each patch the probability of each class, by a linear head.

    On arrays, the features are maps of (images, height, width, channels). The targets are masks of
    class numbers at any size, with -1 or 255 for pixels to ignore. Enlarge the probabilities
    bilinearly, and then take the largest.

    Args:
        max_tiles: A larger image than so many tiles can cover is shrunk.

    Example:
    >>> masks = np.random.default_rng(0).integers(2, size=(3, 4, 4))
    >>> task = kssl.transfer.Segment().fit(np.eye(2)[masks], masks)
    >>> bool((task.predict(np.eye(2)[masks]).argmax(axis=3) == masks).all())
    True
    """

    name = "segment"
    gives = "a grid with each class's probability"
    # What each class is in the user's masks.
    legend: Mapping[str, Any] | None = None

    def _legend(self) -> Legend:
        return Legend.from_table(dict(self.legend or {}))

    def wanted(self, dataset: Dataset, masks: MaskSource) -> Dataset:
        if masks.path is None:
            raise ValueError(
                "Segmentation needs --masks: a folder of mask images or of LabelMe's files, or a "
                "JSON file of COCO."
            )
        root = dataset.source.name if dataset.source.has_files else None
        is_masked = may_have_masks(masks.path, dataset.ids.tolist(), root)
        return to_score(dataset.replace(labels=is_masked.astype("int32") - 1, class_names=()))

    def with_targets(self, dataset: Dataset, masks: MaskSource) -> tuple[Self, Dataset]:
        own = self._legend() if self.kind else None
        legend, readers = _dense.masks_of(dataset, masks, legend=own)
        labels = np.array([-1 if x is None else 0 for x in readers], "int32")
        task = self if self.kind else self._for(legend)
        return task, dataset.replace(labels=labels, targets=_tiles.objects(readers))

    def _for(self, legend: Legend) -> Self:
        if len(legend.names) < 2:
            raise ValueError(
                f"The masks show only {', '.join(legend.names) or 'ignored pixels'}. Expected two "
                "classes or more. If a class is being ignored, give --ignore none."
            )
        return self.replace(classes=legend.names, legend=legend.table())

    def _of_array(self, targets: Any, count: int, _: Any) -> tuple[Self, np.ndarray, np.ndarray]:
        masks = [arrays.as_array(x) for x in targets]
        if len(masks) != count or any(x.ndim != 2 or x.dtype.kind not in "iub" for x in masks):
            raise ValueError(f"`targets` must be {count} masks of (height, width) class numbers.")
        masks = [np.where(x == 255, -1, x.astype(int)) for x in masks]
        task = self._for(Legend.numbered(max(1, *(int(x.max()) + 1 for x in masks))))
        return task, _tiles.objects(x.copy for x in masks), np.ones(count, bool)

    def split(self, dataset: Dataset, past: Provenance, **options: Any) -> LabelledSplit:
        return super().split(dataset, past, **options | {"most_to_cross": _MOST_TO_CROSS})

    def _makers(self, rows: int) -> Makers:
        return {"linear": self._fit}

    def _fit(self, x: Images, y: np.ndarray) -> "_Patchwise":
        def shares() -> Any:
            for tiles, read in zip(_tiles.each(x), y, strict=True):
                grid = _tiles.stitched(tiles)
                yield (
                    grid.reshape(-1, grid.shape[2]),
                    _shares(read(), grid.shape, len(self.classes)),
                )

        totals = np.sum([own.sum(axis=0) for _, own in shares()], axis=0)
        if not totals.any():
            raise ValueError("The masks that are to teach it have only ignored pixels.")
        rarity, generator, drawn = np.nan_to_num(ratio(1, totals)), np.random.default_rng(0), []
        for patches, own in shares():
            # Each class gets as many patches, so that none is lost. Their weights undo that.
            most = min(_MOST_VALUES // patches.shape[1], _MOST_PATCHES)
            rate = most / np.count_nonzero(totals) * (own @ rarity)
            chances = np.minimum(np.maximum(rate, most / totals.sum() * own.any(axis=1)), 1)
            is_drawn = generator.random(len(own)) < chances
            drawn.append((patches[is_drawn], own[is_drawn] / chances[is_drawn, None]))
        patches, weights = map(np.concatenate, zip(*drawn, strict=True))
        weights *= rarity**_BALANCE
        weights /= weights.sum()
        rarest = weights.sum(axis=0)[totals > 0].min()
        penalty = _PENALTY * patches.size * np.clip(rarest / _RARE, 0.03, 1)
        found = Regression(patches, len(totals)).fit_shares(weights * len(weights), penalty)
        return _Patchwise(_heads.Linear.of(found))

    def outputs(self, raw: np.ndarray) -> np.ndarray:
        return _tiles.objects(special.softmax(x, axis=-1) for x in raw)

    def _output_layers(self, raw: Tensor) -> Tensor:
        return keras.layers.Softmax(dtype="float32")(raw)

    def outcome(self, outputs: Images, folds: Folds, dataset: Dataset) -> Measured:
        readers, count, counts = dataset.truth[folds.tested], len(self.classes), []
        for output, read in zip(_tiles.each(outputs), readers, strict=True):
            truth = read()
            truth, named = truth[truth >= 0], _classes(output, truth.shape)[truth >= 0]
            # Classes that it does not know are all counted as one more.
            kinds = truth[truth == named], np.minimum(truth, count), named
            counts.append([np.bincount(x, minlength=count + 1) for x in kinds])
        right, true, given = np.array(counts).swapaxes(0, 1)

        def ious(times: np.ndarray) -> np.ndarray:
            return ratio(times @ right, times @ (true + given - right))

        wrong = np.nan_to_num(1 - ratio(right.sum(axis=1), true.sum(axis=1)))
        places = [i for i in np.argsort(-wrong)[: WORST_CASES // 2] if wrong[i]]
        worst = [
            Case(i, [f"{wrong[i]:.0%} of its pixels are wrong"], self._overlays(output, readers[i]))
            for i, output in zip(places, outputs[np.array(places, int)], strict=True)
        ]
        colours = [f"#{bytes(x).hex()}" for x in self._legend().colours()]
        columns = self.classes, colours, ratio(true.sum(0), true.sum()), ious(np.ones(len(right)))
        keys = "Class", "colour", "Share of the pixels", "IoU"
        parts = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=False)]
        metrics = {"miou": lambda times: mean_of_known(ious(times))}
        guessing = 1 / max(int(np.count_nonzero(true.sum(axis=0))), 1)
        return Measured(folds, metrics, worst=worst, parts=parts, guessing=guessing)

    def _overlays(self, output: np.ndarray, read: Callable[[], np.ndarray]) -> dict[str, Any]:
        colours = np.pad(self._legend().colours(), ((0, 0), (0, 1)), constant_values=170)
        colours, truth = np.pad(colours, ((0, 1), (0, 0))), _dense.shrunk(read())
        named = _classes(output, truth.shape)
        return {"Mask": colours[np.minimum(truth, len(self.classes))], "Given": colours[named]}

    def row(self, output: np.ndarray, size: Size, in_full: bool) -> dict[str, Any]:
        counts = np.bincount(_classes(output, size).ravel(), minlength=len(self.classes))
        # The first column has this name already.
        names = [f"class {x}" if x in ("path", "row") else x for x in self.classes]
        return dict(zip(names, (counts / counts.sum()).tolist(), strict=True))

    def picture(self, output: np.ndarray, size: Size) -> Image.Image:
        return self._legend().picture(_classes(output, size))

    def agreement(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return np.mean(before.argmax(axis=3) == after.argmax(axis=3), axis=(1, 2))


@dataclasses.dataclass
class _Patchwise:
    head: _heads.Linear

    def __call__(self, x: Images) -> np.ndarray:
        return _tiles.objects(map(self.head, _tiles.each(x)))

    def layers(self, x: Tensor) -> Tensor:
        return self.head.layers(x)


def _shares(mask: np.ndarray, grid: tuple[int, ...], count: int) -> np.ndarray:
    """For each patch, each class's share of its pixels."""
    rows, columns = map(_dense.nearest, mask.shape, grid[:2])
    cells, total = rows[:, None] * grid[1] + columns, grid[0] * grid[1]
    found = np.bincount((cells * count + mask)[mask >= 0], minlength=total * count)
    sizes = np.maximum(np.bincount(cells.ravel(), minlength=total), 1)
    return (found.reshape(total, count) / sizes[:, None]).astype("float32")


def _classes(output: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A class at a time, since all of them at full size may not fit in memory."""
    best, found = np.zeros(size, "float32"), np.zeros(size, "int16")
    for number, plane in enumerate(_tiles.enlarged(output, size)):
        found[plane > best] = number
        np.maximum(best, plane, out=best)
    return found
