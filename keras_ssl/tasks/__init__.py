"""Controlled tasks that show what a projection head throws away (Xue et al., 2024)."""

from keras_ssl.tasks._digits import digit_views, overlay_digits
from keras_ssl.tasks._labels import coarse_labels, colour_task, spurious_frames

__all__ = ["coarse_labels", "colour_task", "digit_views", "overlay_digits", "spurious_frames"]
