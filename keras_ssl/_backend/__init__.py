"""All that depends on the backend or on the number of devices.

Only TensorFlow runs a step once per replica. JAX shards one global program by itself, and PyTorch
runs on one device, so for them there is a single replica.
"""

import importlib

import keras

from keras_ssl._backend.interface import Backend

if keras.backend.backend() in ("tensorflow", "jax", "torch"):
    backend: Backend = importlib.import_module(
        f"{__name__}.steps.{keras.backend.backend()}"
    ).BACKEND
else:
    backend = Backend()
