import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl.data.internal import Mapped, Rows


@given(st.integers(2, 60), st.integers(2, 70), st.integers(0, 99), st.randoms())
def test_an_epoch_repeats_no_row_and_any_step_can_be_asked_for_alone(count, size, seed, random):
    def source():
        rows = Rows({"image": np.arange(count), "label": -np.arange(count), "other": None}, size)
        return Mapped(rows, lambda batch: {**batch, "image": batch["image"] + 100})

    first, second = source(), source()
    steps = list(range(3 * first.steps_per_epoch))
    batches = [first.batch(seed, step) for step in steps]
    random.shuffle(steps)
    for step in steps:
        np.testing.assert_equal(second.batch(seed, step), batches[step])
    images, labels = (np.reshape([x[name] for x in batches], (3, -1)) for name in batches[0])
    np.testing.assert_array_equal(images, 100 - labels)
    assert {len(set(epoch)) for epoch in images} == {count - count % min(size, count)}
