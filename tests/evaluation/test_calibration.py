import numpy as np
import pytest
from scipy import special

from keras_ssl.evaluation._calibration import calibrated, sharpening
from keras_ssl.evaluation._regression import Regression


@pytest.mark.parametrize("factor", [0.2, 1.0, 5.0])
def test_the_factor_that_drew_the_labels_is_found(factor):
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(5000, 4))
    truth = np.argmax(logits + generator.gumbel(size=logits.shape), axis=1)
    assert sharpening(logits / factor, truth) == pytest.approx(factor, rel=0.05)


def test_rows_without_a_mistake_give_the_rule_of_succession():
    logits = np.tile([1.0, 0.0], (8, 1))
    assert special.expit(sharpening(logits, np.zeros(8, int))) == pytest.approx(0.9, abs=1e-4)


def test_confidence_comes_to_match_accuracy_and_no_decision_changes():
    generator = np.random.default_rng(0)
    y = np.arange(3300) % 3
    x = (generator.normal(size=(3300, 30)) + 1.5 * np.eye(30)[y]).astype("float32")
    timid = Regression(x[:300], 3).fit(slice(None), y[:300], penalty=300)
    assert special.softmax(timid.logits(x), axis=1).max(axis=1).mean() < 0.5
    found = special.softmax(calibrated(timid, x[:300], y[:300]).logits(x[300:]), axis=1)
    np.testing.assert_array_equal(found.argmax(axis=1), timid.predict(x[300:]))
    accuracy = np.mean(found.argmax(axis=1) == y[300:])
    assert found.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
