import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Tiny models gain nothing from threads, which only fight with the other test processes.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Nor from polished machine code, which is most of what XLA spends its time on.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

# Before TensorFlow, so that this process and those it starts choose the same kernels.
import keras_ssl  # noqa: F401

# isort: split

import hypothesis
import keras
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")
# The frameworks' objects live to the end, and each collection would visit them all.
gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["KERAS_SSL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("KERAS_SSL_ZOO", None)


@pytest.fixture(autouse=True)
def _fresh_keras():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")
