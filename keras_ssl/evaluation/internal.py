"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.evaluation._calibration import sharpening
from keras_ssl.evaluation._classes import confusion, label_curve, recalls, worst_mistakes
from keras_ssl.evaluation._feature_cache import Pass, inference_batch_size, results
from keras_ssl.evaluation._features import (
    embed,
    identity_of,
    nonempty_images,
    run_encoder,
    tap_widths,
)
from keras_ssl.evaluation._fine_tuning import ABSENT, FineTuner
from keras_ssl.evaluation._folds import FOLDS, Folds, assign_folds, holdout_rows, sample_rows
from keras_ssl.evaluation._leakage import (
    MOST_TO_CROSS,
    LabelledSplit,
    has_classes,
    related,
    split_for_testing,
    to_score,
    to_withhold,
)
from keras_ssl.evaluation._measured import (
    WORST_CASES,
    Case,
    Measured,
    auroc,
    conformal_rank,
    mean_of_known,
    ratio,
)
from keras_ssl.evaluation._outcomes import METRICS, Features, Outcome, examine
from keras_ssl.evaluation._probes import fit_linear, leave_one_out, on_one_thread
from keras_ssl.evaluation._ranking import rank
from keras_ssl.evaluation._regression import Regression, standardization
from keras_ssl.evaluation._retrieval import most_explaining, nearest_others
from keras_ssl.evaluation._taps import diagnose_features, score_rows, tap_features
