"""Takes one step of plain SGD in float32, and saves the change of the weights as one vector."""

import json
import sys
from pathlib import Path

from benchmarks.speed.sides import fit_side  # Before TensorFlow, so that its fast kernels are on.

# isort: split

import keras
import numpy as np

from benchmarks.shared import images


def use_full_precision() -> None:
    """Left alone, a card multiplies float32 as TF32, which has 10 bits of mantissa."""
    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
    elif keras.backend.backend() == "torch":
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    else:
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)


def vector(model: keras.Model) -> np.ndarray:
    return np.concatenate([x.numpy().ravel() for x in model.trainable_variables], dtype="float64")


def main(job: dict) -> None:
    use_full_precision()
    model = fit_side.simclr({"precision": "float32", **job})
    # At this rate the update is the gradient, and is not lost in the rounding of the weights.
    model.compile(keras.optimizers.SGD(1.0))
    # A seed need not give the same weights on two devices, so the first side leaves its own.
    if not Path(job["weights"]).exists():
        np.savez(job["weights"], *model.get_weights())
    model.set_weights(list(np.load(job["weights"]).values()))
    before = vector(model)
    logs = model.train_on_batch(images.generated(job["batch_size"], job["seed"]), return_dict=True)
    np.save(job["update"], vector(model) - before)
    print(json.dumps({"loss": float(logs["loss"])}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
