"""The names of a run's files."""

CONFIG = "config.toml"
ENVIRONMENT = "environment.json"
DATA = "data-inferences.json"
TRAINING_SET = "training-images.json"
METRICS = "metrics.jsonl"
CHECKPOINTS = "checkpoint"
TENSORBOARD = "tensorboard"
ENCODER = "encoder.keras"
BEST = "best.keras"
# The encoder under a task that was fitted to the labels. `fit` writes a folder with one too.
FITTED = "fitted.keras"
MONITOR = "monitor.json"
TIMING = "timing.json"
EVALUATION = "evaluation.json"
DIAGNOSTICS = "diagnostics.json"
# In the folder above a sweep's runs.
SWEEP = "sweep.json"
# Written last, so a run that has it is finished.
REPORT = "report.html"
ALL = (
    *(REPORT, CHECKPOINTS, TENSORBOARD, METRICS, ENCODER, BEST, MONITOR, EVALUATION),
    *(FITTED, TIMING, DIAGNOSTICS, TRAINING_SET, DATA, ENVIRONMENT, CONFIG),
)
