"""The device does not wait for the host."""

import threading

import keras
import pytest

import keras_ssl as kssl
from keras_ssl._backend.interface import Backend
from keras_ssl.models._step import _pacing
from tests import parts


@pytest.fixture
def reads(monkeypatch):
    """With a clock on which no time passes, so the gaps between reads only double."""
    found, read = [], _pacing.read
    monkeypatch.setattr(_pacing, "read", lambda logs: found.append(1) or read(logs))
    monkeypatch.setattr(_pacing, "_SECONDS_BETWEEN_READS", 1e9)
    return found


def test_logs_are_read_now_and_then_unless_a_callback_takes_them_at_each_step(reads, tmp_path):
    model, losses = parts.model(), []
    stock = [
        keras.callbacks.ModelCheckpoint(tmp_path / "a.keras"),
        keras.callbacks.EarlyStopping("loss"),
    ]
    model.fit(parts.images(), steps_per_epoch=64, callbacks=stock, verbose=1)
    assert len(reads) == 6
    own = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda _, logs: losses.append(logs["loss"])
    )
    model.fit(parts.images(), steps_per_epoch=10, callbacks=[own], verbose=0)
    assert [type(loss) for loss in losses] == [float] * 10


def test_a_run_reports_every_step_but_reads_few(reads, tmp_path):
    seen = []
    settings = parts.settings(batch_size=2, epochs=1)
    kssl.runs.train(parts.npz(tmp_path, 128), tmp_path, settings=settings, progress=seen.append)
    assert ([each.step for each in seen], len(reads)) == (list(range(1, 65)), 6)
    assert seen[-1].logs["loss"] == parts.log_of(tmp_path)[0]["loss"]


def test_a_term_that_broke_between_two_reads_is_still_the_only_one_named(reads):
    class Late(kssl.regularizers.Regularizer):
        def penalty(self, views):
            sign = 3.5 - keras.ops.cast(model._clock.step, "float32")
            return keras.ops.sqrt(sign * (1 + keras.ops.sum(views[0]["projection"] ** 2)))

    model = kssl.models.SimCLR(parts.backbone(), regularizers=[Late(1.0)])
    model.compile(run_eagerly=True)
    with pytest.raises(FloatingPointError, match=r"batches 4 to 7 of this epoch, in `late`\."):
        model.fit(parts.images(), steps_per_epoch=20, verbose=0)


def test_batches_are_made_ahead_on_another_thread_and_errors_come_through():
    threads, made_ahead = set(), threading.Event()

    def batch(step):
        threads.add(threading.current_thread())
        if step == 7:
            made_ahead.set()
            raise OSError("unreadable")
        return (step,)

    batches = Backend().feed(batch, 5)
    assert next(batches) == (5,)
    assert made_ahead.wait(60)
    assert next(batches) == (6,)
    with pytest.raises(OSError, match="unreadable"):
        next(batches)
    assert threading.current_thread() not in threads
