"""Hashes of images' pixels. Those of stored images are stored too, so each is read only once."""

import hashlib

import numpy as np

from keras_ssl.data._arrays import Images
from keras_ssl.data._cache import Cache, StoredImages


def content_hashes(images: Images) -> list[bytes]:
    def of(row: int) -> bytes:
        return hashlib.sha256(images[row].tobytes()).digest()

    if type(images) is not StoredImages:
        return [of(row) for row in range(len(images))]
    cache = Cache(images.cache.path.name, (32,), "uint8", kind="checksum")
    stored, _ = cache.fetch(
        images.identities,
        lambda rows: ((row, (np.frombuffer(of(row), "uint8"), (0, 0, 0, 0))) for row in rows),
        tidy=False,
    )
    return [row.tobytes() for row in stored[:]]
