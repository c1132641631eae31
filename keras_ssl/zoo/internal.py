"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.zoo._archive import read as read_archive
from keras_ssl.zoo._fetching import is_remote
from keras_ssl.zoo._loading import is_saved_encoder, is_untrained, load_as_trained
from keras_ssl.zoo._manifest import MANIFEST, RECIPE
from keras_ssl.zoo._registry import entry_folders
from keras_ssl.zoo._rendering import RESCALED, range_of, rendering_of, with_range, with_rendering
from keras_ssl.zoo._usual_size import record as record_usual_size
from keras_ssl.zoo._verifying import OtherData

__all__ = [
    "MANIFEST",
    "RECIPE",
    "RESCALED",
    "OtherData",
    "entry_folders",
    "is_remote",
    "is_saved_encoder",
    "is_untrained",
    "load_as_trained",
    "range_of",
    "read_archive",
    "record_usual_size",
    "rendering_of",
    "with_range",
    "with_rendering",
]
