"""What is said and chosen for each kind of machine, with stand-ins for the GPUs."""

import json

import keras
import pytest
import tensorflow as tf

import keras_ssl as kssl
from keras_ssl._backend import backend, devices, hardware
from keras_ssl._backend.cpu_kernels import swaps
from keras_ssl._backend.interface import Gpu
from tests import parts


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [
        ([(9, 0)], "mixed_bfloat16"),
        ([(8, 6), (7, 5)], "mixed_float16"),
        ([(6, 1)], "float32"),
        ([], "float32"),
    ],
)
def test_the_oldest_gpu_chooses_the_precision(capabilities, precision, monkeypatch):
    monkeypatch.setattr(backend, "gpus", lambda: [Gpu("Card", each) for each in capabilities])
    assert (
        devices.TorchDevices().best_precision()
        == devices.JaxDevices().best_precision()
        == precision
    )


def test_gpus_are_named_and_counted(monkeypatch):
    assert devices.find().describe().startswith("CPU (")
    monkeypatch.setattr(backend, "gpus", lambda: [Gpu("Card", (8, 0))] * 2)
    assert devices.find().describe() == "2 x Card"
    assert devices.find().best_precision() == "mixed_bfloat16"


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_driver_without_a_gpu_in_use_is_told(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_DRIVER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(backend, "gpus", list)
    with pytest.raises(UserWarning, match=r"NVIDIA driver.*\[gpu\]"):
        parts.model().fit(parts.images(), verbose=0)
    with monkeypatch.context() as patch:
        patch.setattr("platform.system", lambda: "Windows")
        with pytest.raises(UserWarning, match="run it in WSL2"):
            hardware.warn_of_unused_gpu()
        patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        hardware.warn_of_unused_gpu()
    monkeypatch.setattr(backend, "gpus", lambda: [Gpu("Card", (8, 0))])
    hardware.warn_of_unused_gpu()


def test_cpu_kernels_stay_off_a_gpu_and_only_those_for_speed_can_be_turned_off(monkeypatch):
    layers = [keras.layers.BatchNormalization(), keras.layers.Conv2D(4, 3, padding="same")]
    # oneDNN gets the gradients of these two wrong.
    layers.append(keras.layers.Conv2D(4, 1, strides=2))
    layers.append(keras.layers.Conv2D(4, 3, padding="same", dtype="mixed_bfloat16"))
    for layer in layers:
        layer.build((None, 4, 4, 3))

    def swapped():
        with swaps.running(layers):
            return [bool({"call", "convolution_op"} & set(vars(layer))) for layer in layers]

    assert swapped() == [True] * 4
    with monkeypatch.context() as patch:
        patch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
        assert swapped() == [False] * 4
    monkeypatch.setenv("KERAS_SSL_CPU_KERNELS", "0")
    assert swapped() == [False, False, True, True]
    monkeypatch.setenv("KERAS_SSL_CPU_KERNELS", "off")
    with pytest.raises(ValueError, match="KERAS_SSL_CPU_KERNELS"):
        swapped()


@pytest.mark.parametrize(
    ("precision", "wish", "expected"),
    [("float32", "1", [False, True]), ("mixed_bfloat16", "0", [True, False])],
)
def test_a_run_on_a_gpu_chooses_and_records_its_kernels(
    precision, wish, expected, tmp_path, monkeypatch
):
    calls, config = [], tf.config.experimental
    monkeypatch.setenv("KERAS_SSL_DETERMINISTIC", wish)
    monkeypatch.setattr(backend, "gpus", lambda: [Gpu("Card", (8, 0))])
    monkeypatch.setattr(config, "enable_op_determinism", lambda: calls.append(True))
    kssl.runs.train(out=tmp_path, settings=parts.settings(precision=precision))
    found = json.loads((tmp_path / "environment.json").read_text())
    assert [found["tf32"], found["deterministic"]] == expected
    assert [config.tensor_float_32_execution_enabled(), bool(calls)] == expected
