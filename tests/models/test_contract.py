"""What holds for every method."""

import itertools
import shutil

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl.runs._training import _variables
from tests import parts
from tests.models.matrix import slow_but

pytestmark = pytest.mark.filterwarnings("ignore:SIGReg wants")


# Every method meets two heads, and every head at least three methods.
PAIRS = list(zip([*parts.METHODS] * 2, itertools.cycle(parts.PROJECTORS)))


@pytest.mark.parametrize(("method", "projector"), slow_but(PAIRS, *PAIRS[: len(parts.METHODS)]))
def test_a_step_with_each_projector_and_regularizer(method, projector):
    optimizer = keras.optimizers.SGD(0.1)
    model = parts.model(method, projector, parts.regularizers(method), optimizer, run_eagerly=True)
    before = [w.numpy() for w in model.trainable_weights]
    logs = model.train_on_batch(parts.images(), parts.labels(), return_dict=True)
    assert logs.keys() > {"loss", *(each.name for each in parts.regularizers(method))}
    assert np.isfinite(list(logs.values())).all()
    assert logs.pop("loss") == pytest.approx(sum(logs.values()), rel=1e-4, abs=1e-5)
    for weights, old in zip(model.trainable_weights, before, strict=True):
        assert np.isfinite(weights.numpy()).all()
        assert weights.name != "kernel" or (weights.numpy() != old).any(), weights.path


@pytest.mark.parametrize(
    ("place", "projector"), slow_but(enumerate(parts.PROJECTORS), (3, "topk"), (4, "quantized"))
)
def test_a_regularizer_changes_training_through_each_projector(place, projector):
    kernels = []
    for regularizers in ([], *([each] for each in parts.regularizers()[place % 2 :: 2])):
        optimizer = keras.optimizers.SGD(0.1)
        model = parts.model("simclr", projector, regularizers, optimizer, run_eagerly=True)
        model.train_on_batch(parts.views())
        kernels.append(model.backbone.weights[0].numpy())
    assert all(np.abs(kernel - kernels[0]).max() > 1e-6 for kernel in kernels[1:])


@pytest.mark.slow
def test_saved_models_load_in_a_new_process_and_train_on_identically(tmp_path):
    expected = {}
    for method, projector in zip(parts.METHODS, itertools.cycle(parts.PROJECTORS)):
        model = parts.model(method, projector, parts.regularizers(method), run_eagerly=True)
        model.fit(parts.images(), parts.labels(), verbose=0)
        model.save(tmp_path / f"{method}.keras")
        model.encoder.save(tmp_path / f"{method}-encoder.keras")
        taps = model.encoder(parts.images())
        model.fit(parts.images(), parts.labels(), verbose=0)
        expected[method] = [taps["backbone"], taps["projection"], *model.get_weights()]
    np.savez(tmp_path / "batch.npz", x=parts.images(), y=parts.labels())
    parts.finish(parts.program("load_and_train", tmp_path, *parts.METHODS))
    for method, arrays in expected.items():
        for ours, theirs in zip(arrays, np.load(tmp_path / f"{method}.npz").values(), strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-6, err_msg=method)


# One for each kind of state beside the encoder. The tests of runs have MoCo's queue.
@pytest.mark.slow
@pytest.mark.parametrize("method", ["byol", "supervised", "mae"])
def test_a_run_resumes_exactly_from_the_middle_of_an_epoch(method, tmp_path):
    data, steps = parts.npz(tmp_path), []
    settings = parts.settings(method, steps=7, checkpoint_seconds=0)
    kssl.runs.train(data, tmp_path / "whole", settings=settings)
    cut = shutil.copytree(tmp_path / "whole", tmp_path / "cut")
    max(cut.glob("checkpoint/*")).unlink()
    kssl.runs.resume(cut, progress=lambda progress: steps.append(progress.step))
    assert steps == [7]
    parts.assert_same_run(cut, tmp_path / "whole")


STATEFUL = ["vicreg", "simsiam", "moco", "supervised", "mae", "dino", "swav", "nnclr", "lejepa"]


@pytest.mark.parametrize("method", slow_but(STATEFUL, "moco", "dino", "swav"))
def test_a_checkpoint_holds_all_that_the_next_step_depends_on(method):
    def step(model):
        model.train_on_batch(parts.views(8), parts.labels(8))
        return _variables.snapshot(model)

    first, second = (parts.model(method, run_eagerly=True) for _ in range(2))
    _variables.restore(second, step(first))
    np.testing.assert_equal(step(second), step(first))
