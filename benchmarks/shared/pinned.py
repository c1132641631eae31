"""Settings that results were measured with, and that are no longer the defaults."""

# For photos. Square images are the same in either framing.
CENTRE = {"framing": "centre"}
# What all methods had before any was tuned.
UNTUNED = {
    "augmenter.size": 20,
    "augmenter.crop_area": [0.2, 1.0],
    "optimizer.adam_ratio": 0.03,
    "optimizer.ns_steps": 3,
}
BYOL = {
    "method": "byol",
    "method.momentum": 0.9,
    "method.predictor_units": [512],
    "projector.units": [512, 128],
    **UNTUNED,
}
