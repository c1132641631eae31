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
    row_names,
    subset,
)
from keras_ssl.data._batches import Batch, BatchSource, Mapped, Rows, WithPositives
from keras_ssl.data._cache import Cache, CacheItem, StoredImages, digest
from keras_ssl.data._config import RULES, DataConfig, absolute_source
from keras_ssl.data._contents import content_hashes
from keras_ssl.data._copies import SIGNATURE_BYTES, matches, signatures
from keras_ssl.data._dataset import Dataset, Pictures
from keras_ssl.data._duplicates import identical
from keras_ssl.data._findings import tell
from keras_ssl.data._images._decoding import is_image
from keras_ssl.data._images._preprocessing import FRAMINGS, Preprocessing
from keras_ssl.data._labels import transfer_labels
from keras_ssl.data._layout._names import EXPLORED, VIEWS_PICTURE
from keras_ssl.data._lazy import Unchecked
from keras_ssl.data._listing import Assumption
from keras_ssl.data._sources._opening import root_of
from keras_ssl.data._splits import (
    FOLDS,
    Scored,
    aligned,
    assign_folds,
    check_same_files,
    fifth,
    is_in_several_groups,
    numbered_groups,
    only_labelled,
)

__all__ = [
    "EXPLORED",
    "FOLDS",
    "FRAMINGS",
    "RULES",
    "SIGNATURE_BYTES",
    "VIEWS_PICTURE",
    "WHOLE_RANGE",
    "Assumption",
    "Batch",
    "BatchSource",
    "Cache",
    "CacheItem",
    "DataConfig",
    "Dataset",
    "Images",
    "Mapped",
    "Pictures",
    "Preprocessing",
    "Rows",
    "Scored",
    "StoredImages",
    "Unchecked",
    "WithPositives",
    "absolute_source",
    "aligned",
    "as_images",
    "assign_folds",
    "check_same_files",
    "check_scale",
    "checked_images",
    "checked_labels",
    "checksum",
    "content_hashes",
    "digest",
    "fifth",
    "identical",
    "is_image",
    "is_in_several_groups",
    "joined",
    "matches",
    "numbered_groups",
    "only_labelled",
    "root_of",
    "row_names",
    "signatures",
    "subset",
    "tell",
    "transfer_labels",
]
