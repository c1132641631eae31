"""The step on PyTorch."""

from typing import Any

import torch

from keras_ssl._backend.interface import Backend, Trainee


class TorchBackend(Backend):
    def train_step(self, model: Trainee, *args: Any) -> Any:
        (data,) = args
        loss, results = model._measure(data, True)
        variables = model.trainable_variables
        gradients = torch.autograd.grad(
            model.optimizer.scale_loss(loss), [v.value for v in variables], allow_unused=True
        )
        with torch.no_grad():
            model.optimizer.apply(list(gradients), variables)
            return model._conclude(results, True)

    def test_step(self, model: Trainee, *args: Any) -> Any:
        with torch.no_grad():
            return super().test_step(model, *args)


BACKEND = TorchBackend()
