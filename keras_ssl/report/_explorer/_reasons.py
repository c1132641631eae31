"""What a sparse code says about each image, and about why two are alike."""

from typing import Any

import numpy as np

from keras_ssl._maths import arrays

_TOP_IMAGES, _STRONGEST, _SHARED = 6, 5, 3


def of(z: np.ndarray, neighbours: np.ndarray) -> dict[str, Any]:
    """A cosine is a sum with a term for each feature, so each feature has an exact share in it."""
    z = arrays.unit_rows(z)
    used = np.argsort(-z.sum(axis=0), kind="stable")[: z.any(axis=0).sum()]
    return {
        "width": z.shape[1],
        "features": [
            {
                "number": int(column),
                "active": round(100 * float(np.mean(z[:, column] > 0)), 1),
                "top": [row for row, _ in _largest(z[:, column], _TOP_IMAGES)],
            }
            for column in used
        ],
        "strongest": [_largest(row * row, _STRONGEST) for row in z],
        "shared": [
            [_largest(row * z[other], _SHARED) for other in others]
            for row, others in zip(z, neighbours, strict=True)
        ],
    }


def _largest(terms: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The places of the largest that are above 0, each with its percentage of the sum."""
    places, total = np.flatnonzero(terms), terms.sum()
    places = places[np.argsort(-terms[places], kind="stable")[:count]]
    return [(int(place), round(100 * float(terms[place] / total))) for place in places]
