"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.backbones import _pretraining as pretraining
from keras_ssl.backbones._feature_map import FEATURE_MAP, with_feature_map
from keras_ssl.backbones._norms import EPSILON
from keras_ssl.backbones._patches import (
    MEAN_PATCH,
    PATCHES,
    POOLED_MAP,
    with_grid,
    with_last_patches,
    with_mean_patch,
    with_patches,
    with_pooled_map,
    with_taught_levels,
)
from keras_ssl.backbones._pixels import checked_shape, pixel_scaling
from keras_ssl.backbones._ported import catalog, resnet, tensors
from keras_ssl.backbones._pretrained import (
    PRETRAINED_SIDE,
    freeze_unsaved_weights,
    is_ported,
    is_pretrained_source,
    pretrained_at,
    published,
)
from keras_ssl.backbones._published import INTERPOLATIONS
from keras_ssl.backbones._pyramid import MAPS, with_map, with_pyramid
from keras_ssl.backbones._transformer import Transformer, patchify, position_codes
