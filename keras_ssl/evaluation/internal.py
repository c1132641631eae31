"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.evaluation._cached_taps import cached_taps, cached_views
from keras_ssl.evaluation._features import (
    collect_taps,
    inference_batch_size,
    nonempty_images,
    run_encoder,
    sample_rows,
    stream_taps,
    tap_widths,
)
from keras_ssl.evaluation._fine_tuning import probe_classifier
from keras_ssl.evaluation._probes import leave_one_out
from keras_ssl.evaluation._retrieval import largest_columns, nearest_others
from keras_ssl.evaluation._taps import diagnose_features, score_rows

__all__ = [
    "cached_taps",
    "cached_views",
    "collect_taps",
    "diagnose_features",
    "inference_batch_size",
    "largest_columns",
    "leave_one_out",
    "nearest_others",
    "nonempty_images",
    "probe_classifier",
    "run_encoder",
    "sample_rows",
    "score_rows",
    "stream_taps",
    "tap_widths",
]
