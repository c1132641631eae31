"""With a column of groups, the views of a row come from two images of one group."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl import runs
from keras_ssl.data.internal import WithPositives
from tests import files, parts


@pytest.fixture
def table(tmp_path):
    """Each flat image's tone is ten times its number, and three in a row show one part."""
    for index in range(12):
        files.save(tmp_path / f"{index}.png", np.full((8, 12, 3), (10 * index, 0, 0), "uint8"))
    rows = [f"{index}.png,part {index // 3}" for index in range(12)]
    (tmp_path / "parts.csv").write_text("\n".join(["path,Part", *rows]))
    return tmp_path / "parts.csv"


@given(st.lists(st.integers(0, 5), min_size=2, max_size=20), st.integers(0, 99))
def test_a_partner_is_another_image_of_the_group_if_there_is_one(groups, step):
    groups = np.array(groups)
    batch = WithPositives({"image": np.arange(len(groups))}, 20, groups).batch(0, step)
    own, partners = batch["image"], batch["positive"]
    np.testing.assert_array_equal(groups[own], groups[partners])
    np.testing.assert_array_equal(own == partners, np.bincount(groups)[groups[own]] == 1)


def test_the_second_view_shows_the_partner_and_the_column_is_no_label(table):
    plain = {"augmenter.jitter_probability": 0, "augmenter.grayscale_probability": 0}
    settings = parts.settings(data=table, positives_column="part", image_size=8, **plain)
    setup = parts.about_to_train(**settings)
    assert (setup.dataset.labels < 0).all()
    views = setup.observer._views_of(**setup.source().batch(0, 0))
    first, second = (np.round(np.asarray(view)[:, 0, 0, 0] / 10) for view in views)
    assert (first != second).all()
    assert (first // 3 == second // 3).all()


@pytest.mark.slow
def test_a_run_trains_on_pairs_and_notices_other_groups_when_it_resumes(table, tmp_path):
    settings = parts.settings(steps=2, positives_column="part", micro_batch_size=3)
    runs.train(table, tmp_path / "run", settings=settings)
    table.write_text(table.read_text().replace("0.png,part 0", "0.png,part 1"))
    with pytest.raises(ValueError, match="not those that this run started with"):
        runs.resume(tmp_path / "run")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"positives_column": "patient"}, r"no column 'patient' .* 'path', 'Part'"),
        ({"positives_column": "path"}, "12 training images in 12 groups"),
        ({"method": "mae"}, "compares no views"),
    ],
)
def test_pairs_that_cannot_be_made_are_refused(table, changes, message):
    with pytest.raises(ValueError, match=message):
        runs.inspect(table, settings={"positives_column": "part", **changes})
