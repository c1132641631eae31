"""Reads a TensorFlow Datasets set through the cache."""

import contextlib
import difflib
import os
import warnings
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ssl.data import _arrays, _cache, _decoding, _files, _image, _lazy

_SECONDS_TO_CONNECT = 5


def load(name: str, wanted: _image.RequestedShape, report: _files.Report) -> _arrays.ImageSet:
    import tensorflow_datasets as tfds

    _leave_gpus_to_the_backend()
    builder = _prepared(name)
    features, splits = builder.info.features, builder.info.splits
    if "image" not in features or "train" not in splits:
        raise ValueError(
            f"tfds:{name} has the fields {list(features.keys())} and the splits {list(splits)}. "
            "Expected a field `image` and a split `train`."
        )
    label = features["label"] if "label" in features else None  # noqa: SIM401
    label = label if isinstance(label, tfds.features.ClassLabel) else None

    def pixels(rows: Any) -> Iterator[np.ndarray]:
        for row in rows.as_numpy_iterator():
            yield _decoding.to_byte_scale(np.atleast_3d(row["image"]))

    sample = list(pixels(_rows(builder, "train").take(32)))
    shape = wanted.shape([image.shape for image in sample])

    size = features["image"].shape[:2]
    is_small = None not in size and _lazy.is_worthwhile(size, shape, wanted.interpolation)

    def images(split: str) -> _cache.StoredImages:
        identity, dtype = (builder.data_dir, split), sample[0].dtype
        full = _cache.Cache(identity, shape, dtype, wanted.interpolation)
        cache = _cache.Cache(identity, (*size, shape[2]), dtype) if is_small else full

        def produce(places: list[int]) -> Iterator[_cache.CacheItem]:
            # Records are appended in order, so those that are missing are the last ones.
            for done, image in enumerate(pixels(_rows(builder, split).skip(places[0])), 1):
                try:
                    yield _image.conform(image, cache.shape, cache.interpolation), image.shape
                except ValueError as error:
                    raise ValueError(f"Cannot use an image of tfds:{name}: {error}.") from error
                report(done, len(places))

        shards = [(str(p), p.stat().length, p.stat().mtime) for p in splits[split].filepaths]
        version = _cache.digest(shards)
        keys = [_cache.digest(version, row) for row in range(splits[split].num_examples)]
        stored = cache.fetch(keys, produce)[0]
        return _lazy.Enlarged(stored, full) if is_small else stored

    def labels(split: str) -> np.ndarray | None:
        if label is None:
            return None
        rows = _rows(builder, split, decoders=tfds.decode.PartialDecoding({"label": True}))
        found = np.concatenate([row["label"] for row in rows.batch(4096).as_numpy_iterator()])
        return found.astype("int32") if (found >= 0).any() else None

    tests = ((split, labels(split)) for split in ("test", "validation") if split in splits)
    # Some sets withhold their test labels.
    test, y_test = next((each for each in tests if each[1] is not None), (None, None))
    classes = () if label is None else tuple(label.names)
    x_test = None if test is None else images(test)
    return _arrays.ImageSet(images("train"), labels("train"), x_test, y_test, classes)


def _leave_gpus_to_the_backend() -> None:
    """TensorFlow would take nearly all of their memory, only to read files."""
    import tensorflow as tf

    if keras.backend.backend() != "tensorflow":
        # If the user's own code has started TensorFlow, its devices are as the user wants them.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")


def _rows(builder: Any, split: str, **options: Any) -> Any:
    import tensorflow_datasets as tfds

    # TFDS would keep a small set in memory.
    config = tfds.ReadConfig(try_autocache=False)
    return builder.as_dataset(split=split, shuffle_files=False, read_config=config, **options)


def _prepared(name: str) -> Any:
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except tfds.core.DatasetNotFoundError:
        nearest = difflib.get_close_matches(
            name, tfds.list_builders(with_community_datasets=False), n=1
        )
        hint = f" Did you mean tfds:{nearest[0]}?" if nearest else ""
        raise ValueError(f"TensorFlow Datasets has no set {name!r}.{hint}") from None
    if not builder.is_prepared():
        warnings.warn(f"Downloading tfds:{name} to {builder.data_dir}.", stacklevel=2)
        _check_reachable(name, list(builder.url_infos or ()))
        try:
            builder.download_and_prepare()
        except Exception as error:  # TFDS raises assertions and bare exceptions too.
            raise OSError(f"Cannot prepare tfds:{name}: {error}") from error
    return builder


def _check_reachable(name: str, urls: list[str]) -> None:
    """Offline, TFDS would retry in silence for minutes."""
    import requests

    for url in [url for url in urls if url.startswith("http")][:1]:
        try:
            requests.head(url, timeout=_SECONDS_TO_CONNECT)
        except requests.ReadTimeout:
            return
        except requests.RequestException as error:
            raise OSError(
                f"tfds:{name} has to be downloaded, but {url} cannot be reached. Go online, or set "
                "TFDS_DATA_DIR to a folder in which it is prepared."
            ) from error
