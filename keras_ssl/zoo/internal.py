"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.zoo import _class_file as class_file
from keras_ssl.zoo import _networks as networks
from keras_ssl.zoo import _runtimes as runtimes
from keras_ssl.zoo._archive import read as read_archive
from keras_ssl.zoo._files import provenance_in
from keras_ssl.zoo._loading import is_saved_encoder, is_untrained, load_model, tapped, with_range
from keras_ssl.zoo._manifest import MANIFEST, RECIPE
from keras_ssl.zoo._model import PREDICTION, TASK, TrainedModel
from keras_ssl.zoo._registry import entry_folders, published
from keras_ssl.zoo._verifying import OtherData
