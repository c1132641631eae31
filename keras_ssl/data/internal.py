"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.data._arrays import (
    WHOLE_RANGE,
    Images,
    as_images,
    check_scale,
    checked_images,
    checked_labels,
    checksum,
    joined,
    subset,
)
from keras_ssl.data._batches import Batch, BatchSource, Mapped, Rows
from keras_ssl.data._cache import Cache, CacheItem, StoredImages, digest
from keras_ssl.data._image import RequestedShape
from keras_ssl.data._labels import (
    read_for_scoring,
    read_with_labels,
    transfer_labels,
)
from keras_ssl.data._lazy import Unchecked
from keras_ssl.data._listing import VIEWS_PICTURE
from keras_ssl.data._sources import absolute_source, read_source, requested_shape, root_of
from keras_ssl.data._splits import (
    FOLDS,
    Scored,
    aligned,
    deal,
    fifth,
    is_in_several_groups,
    only_labelled,
)

__all__ = [
    "FOLDS",
    "VIEWS_PICTURE",
    "WHOLE_RANGE",
    "Batch",
    "BatchSource",
    "Cache",
    "CacheItem",
    "Images",
    "Mapped",
    "RequestedShape",
    "Rows",
    "Scored",
    "StoredImages",
    "Unchecked",
    "absolute_source",
    "aligned",
    "as_images",
    "check_scale",
    "checked_images",
    "checked_labels",
    "checksum",
    "deal",
    "digest",
    "fifth",
    "is_in_several_groups",
    "joined",
    "only_labelled",
    "read_for_scoring",
    "read_source",
    "read_with_labels",
    "requested_shape",
    "root_of",
    "subset",
    "transfer_labels",
]
