import keras
import numpy as np
import pytest
from keras import ops
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import keras_ssl as kssl
from keras_ssl._recipes import catalog
from keras_ssl.callbacks._judgement import Judge
from tests import files, parts

IMAGES, LABELS = files.tinted(96)


class Wreck(keras.callbacks.Callback):
    """Changes the backbone's kernel at the end of the second epoch."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def on_epoch_end(self, epoch, logs=None):
        kernel = self.model.backbone.weights[0]
        if epoch == 1:
            kernel.assign(self.change(kernel.numpy()))


def two_directions(kernel):
    return 1e-3 * kernel[..., :2] @ np.random.default_rng(0).normal(size=(2, kernel.shape[-1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [(np.zeros_like, "the same output"), (two_directions, "at most 2 of its 12 dimensions")],
)
def test_collapse_is_told_without_labels_and_is_never_best(change, message):
    model, monitor = parts.model(), kssl.callbacks.Monitor(IMAGES, restore_best_weights=True)
    with pytest.warns(UserWarning, match=f"collapsed at step 2: `backbone` .*{message}.* Try"):
        history = model.fit(IMAGES, epochs=2, callbacks=[Wreck(change), monitor], verbose=0).history
    assert {"effective_rank", "lid", "lower_estimate", "upper_estimate"} < set(history)
    assert "knn" not in history
    assert monitor.best_step < 2
    restored = kssl.evaluation.features(model.encoder, IMAGES)["backbone"]
    best = monitor.checks[monitor.best_step]["effective_rank"]
    assert kssl.diagnostics.effective_rank(restored) == pytest.approx(best, 1e-4)


def test_a_few_labels_do_not_hide_a_collapse():
    monitor = kssl.callbacks.Monitor(IMAGES, np.where(np.arange(96) < 9, LABELS, -1))
    with pytest.warns(UserWarning, match="has collapsed"):
        parts.model().fit(IMAGES, epochs=2, callbacks=[Wreck(np.zeros_like), monitor], verbose=0)
    assert "knn" in monitor.checks[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("head", ["nonneg", "topk", "quantized", "reweight"])
def test_healthy_heads_raise_no_warning(head):
    sample = kssl.data.load(image_size=14)
    images, labels = sample.x_train[:512], sample.y_train[:512]
    backbone = kssl.backbones.ConvNet((14, 14, 1), filters=(16, 32), strides=(2, 2), units=0)
    model = kssl.models.SimCLR(backbone, catalog.TYPES["projector"][head]())
    model.compile()
    monitors = [kssl.callbacks.Monitor(images, each, every=2) for each in (None, labels)]
    model.fit(images, batch_size=64, epochs=3, callbacks=monitors, verbose=0)
    assert [check["step"] for check in monitors[1].checks] == [0, 16, 24]


def test_it_leaves_training_unchanged_and_logs_to_tensorboard(tmp_path):
    weights = []
    for callbacks in ([], [kssl.callbacks.Monitor(IMAGES, LABELS, log_dir=tmp_path)]):
        model = parts.model()
        history = model.fit(IMAGES, epochs=2, callbacks=callbacks, verbose=0).history
        weights.append(ops.convert_to_numpy(model.backbone.weights[0]))
    np.testing.assert_array_equal(*weights)
    logged = EventAccumulator(str(tmp_path)).Reload().Tensors("knn")
    assert [event.step for event in logged] == [0, 1, 2]
    assert history["knn"][-1] > 0.9


@pytest.mark.parametrize(
    ("scores", "best", "kinds"),
    [
        ([0.3, 0.6, 0.595], 2, []),
        ([0.3, 0.6, 0.5], 1, []),
        ([0.8, 0.79, 0.1], 1, ["worse"]),
        ([0.8, 0.3, 0.2], 0, ["worse"]),
    ],
)
def test_best_is_the_latest_within_noise_of_the_highest(scores, best, kinds):
    checks = [{"step": i, "knn": score, "collapsed": {}} for i, score in enumerate(scores)]
    judge = Judge("knn", 1000)
    assert (judge.best(checks), list(judge.problems(checks))) == (best, kinds)
    assert sum(len(judge.news(checks[:end])) for end in (1, 2, 3)) == len(kinds)
