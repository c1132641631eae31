"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.evaluation._cached_taps import cached_taps, cached_views
from keras_ssl.evaluation._choice import choose_tap
from keras_ssl.evaluation._classes import confusion, label_curve, recalls, worst_mistakes
from keras_ssl.evaluation._features import (
    collect_taps,
    inference_batch_size,
    nonempty_images,
    run_encoder,
    sample_rows,
    stream_taps,
    tap_widths,
)
from keras_ssl.evaluation._fine_tuning import Tuning, probe_classifier
from keras_ssl.evaluation._folds import Folds
from keras_ssl.evaluation._outcomes import Features, Outcome, examine
from keras_ssl.evaluation._probes import leave_one_out
from keras_ssl.evaluation._ranking import rank
from keras_ssl.evaluation._regression import Regression
from keras_ssl.evaluation._retrieval import largest_columns, nearest_others
from keras_ssl.evaluation._taps import diagnose_features, labelled_features, score_row, score_rows
from keras_ssl.evaluation._tuning_trial import (
    MOST_TO_CROSS_TUNING,
    keep_the_better,
    outcome_of,
    trial_folds,
)

__all__ = [
    "MOST_TO_CROSS_TUNING",
    "Features",
    "Folds",
    "Outcome",
    "Regression",
    "Tuning",
    "cached_taps",
    "cached_views",
    "choose_tap",
    "collect_taps",
    "confusion",
    "diagnose_features",
    "examine",
    "inference_batch_size",
    "keep_the_better",
    "label_curve",
    "labelled_features",
    "largest_columns",
    "leave_one_out",
    "nearest_others",
    "nonempty_images",
    "outcome_of",
    "probe_classifier",
    "rank",
    "recalls",
    "run_encoder",
    "sample_rows",
    "score_row",
    "score_rows",
    "stream_taps",
    "tap_widths",
    "trial_folds",
    "worst_mistakes",
]
