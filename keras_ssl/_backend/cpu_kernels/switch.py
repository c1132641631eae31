"""Whether TensorFlow is tuned for a CPU."""

import ctypes
import os
import platform

import tensorflow as tf

from keras_ssl._base import checks


def is_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def is_on() -> bool:
    name = "KERAS_SSL_CPU_KERNELS"
    is_wanted = checks.choice(name, os.environ.get(name) or "1", ("0", "1")) == "1"
    return is_wanted and is_cpu()


def keep_freed_memory() -> None:
    """By default glibc hands each step's buffers back, and the next step faults them in again."""
    if is_on() and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**28)
