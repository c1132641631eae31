"""The step on PyTorch."""

import os
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import torch

from keras_ssl._backend.interface import Backend, Gpu, Gradients, Objective, Step
from keras_ssl._maths import Tensor


class TorchBackend(Backend):
    def run_train_step(self, model: keras.Model, step: Step, *args: Any) -> Any:
        # Only `differentiate` records a graph.
        with torch.no_grad():
            return step(*args)

    run_test_step = run_train_step

    def differentiate(
        self, model: keras.Model, objective: Objective, inputs: Sequence[Tensor] = ()
    ) -> Gradients:
        weights = [variable.value for variable in model.trainable_variables]
        inputs = [x.detach().requires_grad_() for x in inputs]
        with torch.enable_grad():
            value, results = objective(inputs)
        found = torch.autograd.grad(value, [*weights, *inputs], allow_unused=True)
        return Gradients(list(found[: len(weights)]), list(found[len(weights) :]), results)

    def send(self, batch: Any) -> Any:
        if (device := _device()).type != "cuda":
            return batch

        def copy(x: Any) -> Any:
            # A copy from ordinary memory would wait for the steps before it.
            is_array = isinstance(x, np.ndarray) and x.dtype in ("uint8", "int32", "float32")
            return torch.tensor(x).pin_memory().to(device, non_blocking=True) if is_array else x

        return keras.tree.map_structure(copy, batch)

    def gpus(self) -> list[Gpu]:
        if (device := _device()).type != "cuda":
            return []
        return [Gpu(torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device))]

    def use_deterministic_kernels(self) -> bool:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        if self.gpus():
            torch.use_deterministic_algorithms(True)
        return True

    def allow_tf32(self, is_allowed: bool) -> None:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = is_allowed

    def multiplies_exactly(self) -> bool:
        return _device().type == "cpu"

    def is_out_of_memory(self, error: BaseException) -> bool:
        on_cpu = "can't allocate memory" in str(error)
        return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)


def _device() -> torch.device:
    return keras.ops.zeros(()).device


BACKEND = TorchBackend()
