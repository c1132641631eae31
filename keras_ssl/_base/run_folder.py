"""The names of a run's files."""

CONFIG = "config.toml"
ENVIRONMENT = "environment.json"
DATA = "data-inferences.json"
METRICS = "metrics.jsonl"
CHECKPOINTS = "checkpoint"
TENSORBOARD = "tensorboard"
ENCODER = "encoder.keras"
BEST = "best.keras"
MONITOR = "monitor.json"
TIMING = "timing.json"
EVALUATION = "evaluation.json"
DIAGNOSTICS = "diagnostics.json"
# Written last, so a run that has it is finished.
REPORT = "report.html"
ALL = (
    *(REPORT, CHECKPOINTS, TENSORBOARD, METRICS, ENCODER, BEST, MONITOR, EVALUATION),
    *(TIMING, DIAGNOSTICS, DATA, ENVIRONMENT, CONFIG),
)
