"""Decides which images are copies: they fit each other well, and far better than look-alikes."""

import numpy as np

from keras_ssl._maths import arrays
from keras_ssl.data._copies import _fitting
from keras_ssl.data._copies._search import Search, chunks
from keras_ssl.data._copies._signatures import SIGNATURE_BYTES, spectra

_NEIGHBOURS = 32
# More images than this, or than a third of the set, are taken for a crowd of look-alikes.
_MOST_COPIES = 24
_MOST_MISMATCH, _MOST_BEFORE_FITTING = 0.09, 0.5
# As a share of the mismatch of the nearest image that is no copy. Look-alikes leave no such gap.
_GAP = 0.3


def matches(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """Row numbers of copies, as (pairs, 2), from signatures.

    Within `a`, there are enough pairs to connect each set of copies. With `b`, there is one for
    each row of `a` that has a copy there. The order of the rows does not change what is connected.
    """
    stored = np.ascontiguousarray(a if b is None else np.concatenate([a, b]))
    if not len(a):
        return np.empty((0, 2), int)
    # Signatures begin with a checksum, so this also shuffles them, as the search needs.
    _, firsts, kinds = np.unique(
        stored.view(f"V{SIGNATURE_BYTES}")[:, 0], return_index=True, return_inverse=True
    )
    pairs = _near_copies(stored[firsts], np.unique(kinds[: len(a)]))
    groups = arrays.components(pairs, len(firsts))[kinds]
    others = groups if b is None else groups[len(a) :]
    known, places = np.unique(others, return_index=True)
    rows = np.flatnonzero(np.isin(groups[: len(a)], known))
    pairs = np.stack([rows, places[np.searchsorted(known, groups[rows])]], axis=1)
    return pairs[rows != pairs[:, 1]] if b is None else pairs


def _near_copies(stored: np.ndarray, asking: np.ndarray) -> np.ndarray:
    """Pairs of a row in `asking` and any other. No two signatures are equal."""
    parts = chunks(np.arange(len(stored)))
    features = np.concatenate([_fitting.features(spectra(stored[rows])) for rows in parts])
    search = Search(_fitting.coarse(features[:, None])[:, 0])
    found = [_copies_of(rows, stored, features, search) for rows in chunks(asking)]
    # A crop often fits from one side only, so the nearest rows ask in their turn.
    others = np.setdiff1d(np.concatenate([nearest for _, nearest in found]), asking)
    found += [_copies_of(rows, stored, features, search) for rows in chunks(others)]
    return np.concatenate([pairs for pairs, _ in found])


def _copies_of(
    rows: np.ndarray, stored: np.ndarray, features: np.ndarray, search: Search
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that these rows are in, and each row's nearest other."""
    templates = _fitting.Templates(spectra(stored[rows]))
    near = search.nearest(rows, templates.coarse_bases(), min(_NEIGHBOURS + 1, len(stored)))
    mismatch, turns, is_moving = templates.glance(features[near])
    is_other, allowed = near != rows[:, None], np.zeros_like(mismatch)
    mismatch[~is_other] = 1
    # In a set of four or fewer, that is the image itself, which stands for a very different one.
    rank = min(max(len(stored) // 3 - 1, 3), _MOST_COPIES, len(stored) - 1)

    def limits_after_fitting(is_chosen: np.ndarray) -> np.ndarray:
        others, which = spectra(stored[near[is_chosen]]), is_chosen.nonzero()[0]
        mismatch[is_chosen], allowed[is_chosen] = templates.fit(which, others, turns[is_chosen])
        return _limit(np.sort(mismatch)[:, rank, None])

    # Fitting is dear. So the two nearest are tried, if they may turn out to be copies.
    ordered = np.sort(mismatch)
    limits = _limit(usual := ordered[:, rank, None])
    hope = np.where(is_moving, np.minimum(usual / 2, _MOST_BEFORE_FITTING), limits)
    is_tried = (mismatch < hope) & (mismatch <= ordered[:, min(1, rank), None]) & (limits > 0)
    limits = limits_after_fitting(is_tried)
    # The others follow only if one does, since they may be copies too, or closer than they seemed.
    has_copy = np.any(mismatch < np.minimum(limits, allowed), axis=1, keepdims=True)
    limits = limits_after_fitting(has_copy & is_other & ~is_tried)
    beyond = np.where(mismatch < limits, 1, mismatch).min(axis=1, keepdims=True)
    is_copy = mismatch < np.minimum(np.minimum(limits, allowed), _GAP * beyond)
    pairs = np.stack([rows[is_copy.nonzero()[0]], near[is_copy]], axis=1)
    return pairs, near[np.arange(len(rows)), mismatch.argmin(axis=1)]


def _limit(usual: np.ndarray) -> np.ndarray:
    """The most mismatch of a copy, from that of the image's look-alikes.

    It is a fifth of that for a photo like no other, and a twentieth for one of many alike. Where
    pictures differ by little more than noise, it is below 0, and only equal pixels count.
    """
    return np.minimum(0.05 * usual + 0.3 * usual**2 - 0.0005, _MOST_MISMATCH)
