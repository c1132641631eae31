"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.data._arrays import (
    as_images,
    batches_of,
    check_scale,
    checked_images,
    checked_labels,
    is_stream,
)
from keras_ssl.data._assumptions import of_pixels, tell
from keras_ssl.data._batches import Batch, BatchSource, Mapped, Rows, WithPositives
from keras_ssl.data._cache import Cache, digest
from keras_ssl.data._copies import SIGNATURE_BYTES, matches, signatures
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images._decoding import is_image
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._layout._names import EXPLORED, OF_CONCEPTS, OUTPUTS, VIEWS_PICTURE
from keras_ssl.data._lazy import Images, LazyArray, joined, mapped, subset
from keras_ssl.data._listing import GROUP_HEADING, TRAIN_NAMES, Assumption, Topic
from keras_ssl.data._masks import Legend, may_have_masks, open_masks
from keras_ssl.data._opening import open_dataset
from keras_ssl.data._provenance import Provenance
from keras_ssl.data._side_tables import SIDE_TABLES
from keras_ssl.data._tables._cells import NO_LABELS
from keras_ssl.data._tables._targets import SEPARATOR, as_number, other_task
