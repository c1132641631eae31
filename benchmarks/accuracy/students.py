"""The candidates of `student_tuning.py`. They spell out what they test, since defaults change."""


def convnet(filters: list[int], strides: list[int], max_pool: bool, units: int = 512) -> dict:
    table = {"filters": filters, "strides": strides, "max_pool": max_pool, "units": units}
    return {"backbone": {"type": "convnet", **table}}


def sized(image: int, view: int) -> dict:
    return {"image_size": image, "augmenter.size": view}


RATE, CROP, JITTER = (
    "optimizer.learning_rate",
    "augmenter.crop_area",
    "augmenter.jitter_probability",
)
FIRST = {
    **convnet([64, 128, 128, 256, 256], [2, 2, 1, 2, 1], True),
    **sized(80, 64),
    **{"batch_size": 128, RATE: 0.04, CROP: [0.3, 1.0], JITTER: 0.3},
    **{"projector.units": [384], "method.live": False},
}
DEEP = convnet([32, 64, 64, 128, 128, 256, 256], [1, 2, 1, 2, 1, 2, 1], False)
SLIM = convnet([24, 48, 96, 96, 192, 192], [1, 2, 2, 1, 2, 1], True)
WIDER = convnet([32, 64, 128, 128, 256, 256], [1, 2, 2, 1, 2, 1], True)

CANDIDATES = {
    "first": FIRST,
    "first, rate 0.02": FIRST | {RATE: 0.02},
    "first, rate 0.08": FIRST | {RATE: 0.08},
    "first, hidden layer in the head": FIRST | {"projector.units": [1024, 384]},
    "deep": FIRST | DEEP,
    "slim": FIRST | SLIM,
    "slim, no jitter": FIRST | SLIM | {JITTER: 0.0},
    "slim, a third wider": FIRST | WIDER,
}

# These run only if `--only` names them. Their epochs are given, and not their time.
SMALL = FIRST | SLIM | sized(160, 128) | {"epochs": 30}
LARGE = SMALL | {"backbone": {"type": "resnet18"}}
LIVE = {"method.live": True, CROP: [0.14, 1.0]}
FOR_A_GPU = {
    "slim, stored": SMALL,
    "slim, live": SMALL | LIVE,
    "ResNet-18, stored": LARGE,
    "ResNet-18, live": LARGE | LIVE,
    "ResNet-18, live, no token term": LARGE | LIVE | {"method.token_weight": 0.0},
}
