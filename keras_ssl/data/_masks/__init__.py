"""Reads and writes segmentation masks."""

from keras_ssl.data._masks._legend import Legend
from keras_ssl.data._masks._opening import Masks, may_have_masks, open_masks

__all__ = ["Legend", "Masks", "may_have_masks", "open_masks"]
