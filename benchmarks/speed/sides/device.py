"""Names the card that a framework sees, if any."""

import json
import os
import sys


def tensorflow() -> tuple[str | None, bool]:
    import tensorflow as tf

    cards = tf.config.list_physical_devices("GPU")
    details = tf.config.experimental.get_device_details(cards[0]) if cards else {}
    return details.get("device_name"), details.get("compute_capability", (0, 0)) >= (8, 0)


def jax() -> tuple[str | None, bool]:
    import jax

    first = jax.devices()[0]
    if first.platform != "gpu":
        return None, False
    major = str(getattr(first, "compute_capability", "")).partition(".")[0]
    return first.device_kind, major.isdigit() and int(major) >= 8


def torch() -> tuple[str | None, bool]:
    import torch

    if not torch.cuda.is_available():
        return None, False
    return torch.cuda.get_device_name(), torch.cuda.get_device_capability() >= (8, 0)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    finders = {each.__name__: each for each in (tensorflow, jax, torch)}
    card, has_bfloat16 = finders[json.loads(sys.argv[1])["framework"]]()
    print(json.dumps({"card": card, "has_bfloat16": has_bfloat16}))
