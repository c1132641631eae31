"""Lays one image over another, from their spectra, and measures what is left to differ.

Images are compared by their edges in a window, outside of which a copy may have been cropped. The
fit is inverse compositional alignment (Baker and Matthews, 2004), with terms for blur and light.
A mismatch is the share of the edges' energy that a fit leaves unexplained.

Each image has its own matrix products, here and in the search. The BLAS would share larger ones
among threads, which is several times slower on a busy machine.
"""

import numpy as np
from scipy import fft

from keras_ssl.data._copies._signatures import CHROMA, LUMA, Spectra

_MARGIN, _POINTS = 0.11, 10
# How far a fit may shift, stretch or shear an image, as a share of a side.
_MOST_MOVE = 0.13
_MOST_STEPS = 5
# The price of each term of a template: gain, six of a warp, blur, and a curve of the tones.
_RIDGE = np.array([1e-6, 0.3, 0.3, 0.1, 0.3, 0.1, 0.3, 0.01, 0.01])
_WARP, _CROP = slice(1, 7), [0, 1, 2, 4, 6]
_COLOUR_WEIGHT = 0.3
# The mismatch that a copy may have: anyway, and for each unit of noise, stretch and clipping.
_ALLOWED = np.array([0.001, 500, 0.1, 0.2])

_WAVES = np.arange(LUMA + 1, dtype="float32")
# Cosines fade out before they end, so that two crops of one picture are blurred alike.
_FADING = _WAVES / 7.5
_GRID = np.linspace(_MARGIN - 0.5, 0.5 - _MARGIN, 2 * _POINTS + 1, dtype="float32")[1::2]
_VALUES = np.cos(np.pi * _WAVES * (_GRID[:, None] + 0.5))
_SLOPES = -np.pi * _WAVES * np.sin(np.pi * _WAVES * (_GRID[:, None] + 0.5))
# Each point of the window as (1, y, x), from the centre.
_PLACES = np.stack(np.broadcast_arrays(np.float32(1), _GRID[:, None], _GRID)).reshape(3, -1)

# Features are the window's own cosines, the coarsest first. Light and shade alone would make any
# two skies agree, so the finer ones weigh more.
_RADII = np.hypot(*np.indices((_POINTS, _POINTS), "float32")).ravel()
_KEPT = np.argsort(_RADII, kind="stable")[1 : np.sum(_RADII < _POINTS - 0.5)]
_DCT = fft.dct(np.eye(_POINTS, dtype="float32"), norm="ortho", axis=0)
_FEATURES = (np.kron(_DCT, _DCT).T * _RADII**1.5)[:, _KEPT]
# So many are searched by, and so many hold the colours. Each count ends a ring, as turns need.
_COARSE, _COLOURED = 21, 10


def _turned(cosines: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(n, ..., side, side), each in one of the eight orientations that mirrors and turns give."""
    turns = turns.reshape(-1, *[1] * (cosines.ndim - 1))
    odd = np.arange(cosines.shape[-1]) % 2
    down, across = ((1 - 2 * x).astype("float32") for x in (turns & odd[:, None], turns >> 1 & odd))
    return np.where(turns >= 4, cosines.mT, cosines) * (down * across)


# The eight as matrices, for rows of features.
TURNS = _turned(np.eye(_POINTS**2, dtype="float32").reshape(1, -1, _POINTS, _POINTS), np.arange(8))
TURNS = TURNS.reshape(8, _POINTS**2, -1)[:, _KEPT][..., _KEPT]
_SOURCES, _SIGNS = np.abs(TURNS).argmax(axis=2), TURNS.sum(axis=2)


def features(spectra: Spectra) -> np.ndarray:
    return _unit(_sampled(spectra.cosines[:, :1] * _low_pass()) @ _FEATURES)[:, 0]


def coarse(x: np.ndarray) -> np.ndarray:
    """Of (n, terms, features), the few that a crop changes least. The first term has length 1."""
    x = x[..., :_COARSE] / _RADII[_KEPT[:_COARSE]]
    return x / _length(x[:, :1])[..., None]


def explained(along: np.ndarray) -> np.ndarray:
    """From a row's parts along a basis, which are on axis 1. A negative is no copy."""
    return np.einsum("nt...,nt...->n...", along, along) * (along[:, 0] > 0)


class Templates:
    """Images, each with the terms by which small changes would alter its features."""

    def __init__(self, spectra: Spectra) -> None:
        self._spectra, luma = spectra, spectra.cosines[:, 0] * _low_pass()
        points, dy, dx = _sampled(luma), _sampled(luma, _SLOPES), _sampled(luma, across=_SLOPES)
        blur = _sampled(luma * (_FADING**2 + _FADING[:, None] ** 2))
        tones, (_, y, x) = points - points.mean(axis=1, keepdims=True), _PLACES
        curve = tones * _unit(tones) * _POINTS
        terms = np.stack([points, dy, dy * y, dy * x, dx, dx * y, dx * x, blur, curve], axis=1)
        terms = terms @ _FEATURES
        self._lengths = _length(terms[:, 0])
        self._terms = terms / self._lengths[:, None, None]
        self._whitening = _whitening(self._terms, _RIDGE)
        self._bases = self._whitening @ self._terms

    def coarse_bases(self) -> np.ndarray:
        """Of each image and its crops, to first order."""
        terms = coarse(self._terms[:, _CROP])
        return _whitening(terms, _RIDGE[_CROP]) @ terms

    def glance(self, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compares each image with its (k, features) in `others`, to first order.

        Returns the least mismatch, the turn that gives it, and whether a fit would do better.
        """
        count, terms, width = self._bases.shape
        bases = np.take(self._bases, _SOURCES, axis=2) * _SIGNS
        along = (bases.reshape(count, -1, width) @ others.mT).reshape(count, terms, 8, -1)
        turns = explained(along).argmax(axis=1)
        along = np.take_along_axis(along, turns[:, None, None], 2)[:, :, 0]
        return 1 - explained(along), turns, _is_moving(along)

    def fit(
        self, rows: np.ndarray, others: Spectra, turns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mismatch of each row with one of `others`, and the most that a copy would have.

        That is little, unless the images are small or faint, or one was cropped or overexposed.
        """
        cosines = _turned(others.cosines, turns)
        warps, along, lengths = self._aligned(rows, cosines[:, 0])
        own = _sampled(self._spectra.cosines[rows, 1:] * _low_pass())
        other = _warped((cosines[:, 1:] * _low_pass())[..., : CHROMA + 1, : CHROMA + 1], warps)
        a, b = (
            (x @ _FEATURES[:, :_COLOURED]).reshape(-1, 2 * _COLOURED) / length[:, None]
            for x, length in ((own, self._lengths[rows]), (other, lengths))
        )
        # Colours count as far as both images have any, so that one may have been read as grey.
        colour = np.minimum(np.vecdot(a, a), np.vecdot(b, b)).clip(max=1)
        colour *= 1 - np.vecdot(_unit(a), _unit(b))
        strengths = self._spectra.strengths[rows] * self._lengths[rows], others.strengths * lengths
        excuses = (
            np.ones(len(rows)),
            np.hypot(1 / strengths[0], 1 / strengths[1]),
            # Any two plain shapes fit if they are bent enough, so more than a crop earns no more.
            np.abs(warps[..., 1:]).sum(axis=(1, 2)).clip(max=0.25),
            np.abs(self._spectra.clipped[rows] - others.clipped),
        )
        return 1 - explained(along) + _COLOUR_WEIGHT * colour, _ALLOWED @ excuses

    def _aligned(self, rows: np.ndarray, luma: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each image's warp, and then its parts along the basis and the length of its features."""
        warps = np.zeros((len(rows), 2, 3), "float32")
        along = np.empty((len(rows), len(_RIDGE)), "float32")
        lengths, active = np.empty(len(rows), "float32"), np.arange(len(rows))
        for _ in range(_MOST_STEPS):
            faded = luma[active] * _low_pass(1 + warps[active][:, [0, 1], [1, 2]])
            seen = (_warped(faded[:, None], warps[active]) @ _FEATURES)[:, 0]
            lengths[active] = _length(seen)
            along[active] = np.vecdot(self._bases[rows[active]], _unit(seen)[:, None])
            if not len(active := active[_is_moving(along[active])]):
                break
            amounts = (along[active, None] @ self._whitening[rows[active]])[:, 0]
            change = (amounts[:, _WARP] / amounts[:, :1].clip(0.3)).reshape(-1, 2, 3)
            warps[active] = (warps[active] - change).clip(-_MOST_MOVE, _MOST_MOVE)
        return warps, along, lengths


def _is_moving(along: np.ndarray) -> np.ndarray:
    """Unless a warp explains much beside what is left, the first order says all."""
    return np.sum(along[:, _WARP] ** 2, axis=1) > (1 - explained(along)) / 2


def _low_pass(stretch: np.ndarray | None = None) -> np.ndarray:
    fading = np.stack([_FADING] * 2) if stretch is None else stretch[..., None] * _FADING
    each = np.exp(-(fading**2)) * np.sqrt(1 + np.sign(_WAVES))
    return each[..., 0, :, None] * each[..., 1, None, :]


def _sampled(x: np.ndarray, down: np.ndarray = _VALUES, across: np.ndarray = _VALUES) -> np.ndarray:
    """From cosines to the window's points."""
    return (down @ x @ across.T).reshape(*x.shape[:-2], _POINTS**2)


def _warped(x: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """The same for (n, planes, side, side), where a warp adds to each point's y and x."""
    places = warps @ _PLACES + _PLACES[1:] + 0.5
    waves = np.cos(np.pi * _WAVES[: x.shape[-1], None] * places[:, :, None])
    return np.einsum("ncup,nup->ncp", x @ waves[:, 1:], waves[:, 0])


def _whitening(terms: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """What makes the terms orthonormal, but for the ridge. The first keeps its direction."""
    wide = terms.astype("float64")
    return np.linalg.inv(np.linalg.cholesky(wide @ wide.mT + np.diag(ridge))).astype("float32")


def _length(x: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(x, x)).clip(1e-6)


def _unit(x: np.ndarray) -> np.ndarray:
    return x / _length(x)[..., None]
