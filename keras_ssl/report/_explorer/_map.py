"""Places images on a plane, with like ones close together."""

import numpy as np

from keras_ssl._maths import arrays

_FEWEST_FOR_TSNE, _PERPLEXITY = 10, 30


def places(features: np.ndarray) -> np.ndarray:
    """Two coordinates from 0 to 1 for each row, by t-SNE (van der Maaten and Hinton, 2008)."""
    # It takes a second to import.
    from sklearn.manifold import TSNE
    from sklearn.utils.extmath import randomized_svd

    x = arrays.unit_rows(features.astype("float64"))
    left, lengths, _ = randomized_svd(x - x.mean(axis=0), min(50, *x.shape), random_state=0)
    x = np.pad(left * lengths, ((0, 0), (0, 1)))
    # Equal rows would never move apart.
    x += np.random.default_rng(0).normal(0, 1e-3 * x.std() + 1e-9, x.shape)
    if len(x) >= _FEWEST_FOR_TSNE:
        perplexity = min(_PERPLEXITY, (len(x) - 1) // 3)
        x = TSNE(perplexity=perplexity, max_iter=500, angle=0.7, random_state=0).fit_transform(x)
    x = x[:, :2].astype("float64")
    low, high = x.min(axis=0), x.max(axis=0)
    return 0.5 + (x - (low + high) / 2) / np.maximum(high - low, 1e-12)
