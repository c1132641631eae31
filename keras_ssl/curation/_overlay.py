"""Whether two images show the same picture, once one is shifted and stretched onto the other."""

import numpy as np
from PIL import Image

from keras_ssl._maths import arrays
from keras_ssl.data.internal import Images

_SIDE, _COMPARED = 32, 16
# The part of each side that is left out of the comparison. A copy may have lost about this much.
_MARGIN, _STEPS = 0.16, 11


def agreement(images: Images, pairs: np.ndarray, may_turn: bool = False) -> np.ndarray:
    """For each pair of row numbers, the correlation of their edges where they fit best."""
    rows, places = np.unique(pairs, return_inverse=True)
    small = np.empty((len(rows), _SIDE, _SIDE), "float32")
    for place, row in enumerate(rows):
        grey = Image.fromarray(images[row].mean(axis=2, dtype="float32"))
        small[place] = grey.resize((_SIDE, _SIDE), Image.Resampling.BOX)
    places, found = places.reshape(-1, 2), np.empty(len(pairs))
    for part in arrays.chunks(len(pairs), 4 * _STEPS**2 * _COMPARED**2):
        a, b = small[places[part].T]
        turned = [np.rot90(x, n, (1, 2)) for x in (b, b.mT) for n in range(4)] if may_turn else [b]
        found[part] = np.max([_agreement(a, each) for each in turned], axis=0)
    return found


def _agreement(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    cuts = np.linspace(0, 2 * _MARGIN, _STEPS)
    windows = np.array([_window(start, 1 - cut) for start in cuts for cut in cuts], "float32")
    middle = windows[len(windows) // 2]
    a, other = middle @ a @ middle.T, np.broadcast_to(middle, (len(a), *middle.shape))
    # The rows and the columns take turns, which is far cheaper than trying every pair of windows.
    for _ in range(4):
        tried = windows.reshape(-1, _SIDE) @ (b @ other.mT)
        tried = tried.reshape(len(a), len(windows), _COMPARED, _COMPARED)
        best = np.argmax(_correlation(a[:, None], tried), axis=1)
        fitted = tried[np.arange(len(a)), best].mT
        a, b, other = a.mT, b.mT, windows[best]
    # Light and shade alone would make any two skies agree.
    return np.mean([_correlation(np.diff(a, axis=x), np.diff(fitted, axis=x)) for x in (1, 2)], 0)


def _window(start: float, end: float) -> np.ndarray:
    """The matrix that resamples this part of a side."""
    places = (start + (end - start) * (np.arange(_COMPARED) + 0.5) / _COMPARED) * _SIDE - 0.5
    weights = np.maximum(1.5 - np.abs(places[:, None] - np.arange(_SIDE)), 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Over the last two axes. It is 1 for two that are flat."""
    a, b = (x.reshape(*x.shape[:-2], -1) for x in (a, b))
    a, b = (x - x.mean(axis=-1, keepdims=True) for x in (a, b))
    floor = 1e-3 * a.shape[-1]
    return (np.vecdot(a, b) + floor) / np.sqrt(
        (np.vecdot(a, a) + floor) * (np.vecdot(b, b) + floor)
    )
