"""The base of the callbacks that act once for each step of a run."""

from collections.abc import Mapping

from keras_ssl.models.internal import Paced, Plan

Logs = Mapping[str, float] | None


class Stepwise(Paced):
    """For an epoch's last step it waits for the epoch's end, when the logs are complete."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self._plan.is_at_end_of_epoch:
            self._after_step(logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._after_step(logs)

    def _after_step(self, logs: Logs) -> None:
        raise NotImplementedError
