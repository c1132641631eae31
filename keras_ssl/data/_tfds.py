"""Reads a TensorFlow Datasets set."""

import difflib
import os
import warnings
from typing import Any

import numpy as np

from keras_ssl.data import _arrays, _image


def load(name: str, size: tuple[int, int] | None, channels: int | None) -> _arrays.ImageSet:
    import tensorflow_datasets as tfds

    builder = _prepared(name)
    features, splits = builder.info.features, builder.info.splits
    if "image" not in features or "train" not in splits:
        raise ValueError(
            f"tfds:{name} has the fields {list(features.keys())} and the splits {list(splits)}. "
            "Expected a field `image` and a split `train`."
        )
    label = features["label"] if "label" in features else None  # noqa: SIM401
    labelled = isinstance(label, tfds.features.ClassLabel)

    def rows(split: str) -> Any:
        return builder.as_dataset(split=split, shuffle_files=False)

    sample = [row["image"].shape for row in tfds.as_numpy(rows("train").take(32))]
    size = size or _image.common_size([shape[:2] for shape in sample])
    shape = (*size, channels or max(shape[2] for shape in sample))

    def read(split: str) -> tuple[np.ndarray, np.ndarray | None]:
        images = _arrays.allocate(splits[split].num_examples, shape)
        labels = np.full(len(images), -1, "int32")
        for index, row in enumerate(tfds.as_numpy(rows(split))):
            image = row["image"]
            image = (image / 257).round().astype("uint8") if image.dtype == np.uint16 else image
            images[index] = _image.conform(image, shape)
            labels[index] = row["label"] if labelled else -1
        return images, labels if (labels >= 0).any() else None

    def has_labels(split: str) -> bool:
        return labelled and any(row["label"] >= 0 for row in tfds.as_numpy(rows(split).take(32)))

    # Some sets withhold their test labels.
    tests = [split for split in ("test", "validation") if split in splits and has_labels(split)]
    x_test, y_test = read(tests[0]) if tests else (None, None)
    classes = tuple(label.names) if labelled and label is not None else ()
    return _arrays.ImageSet(*read("train"), x_test, y_test, classes)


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
        warnings.warn(
            f"Downloading tfds:{name} to {builder.data_dir}. Without a network this gives up only "
            "after a few minutes.",
            stacklevel=2,
        )
        try:
            builder.download_and_prepare()
        except Exception as error:  # TFDS raises assertions and bare exceptions too.
            raise OSError(f"Cannot prepare tfds:{name}: {error}") from error
    return builder
