"""No image tests a model that it, a copy of it or one of its group helped to make."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Preprocessing, Provenance, open_dataset
from keras_ssl.evaluation.internal import split_for_testing, to_withhold
from tests import files

PHOTOS = files.scenes(60, 32)
pytestmark = pytest.mark.filterwarnings("ignore:No score covers", "ignore:The test split has")


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Row i shows photo i % 60: as it is, mirrored, or darker."""
    file = tmp_path_factory.mktemp("pool") / "pool.npy"
    np.save(file, np.concatenate([PHOTOS, PHOTOS[:, :, ::-1], (PHOTOS * 0.8).astype("uint8")]))
    dataset = open_dataset(DataConfig(data=str(file))).read(Preprocessing())
    return dataset.replace(signatures=dataset.signatures[:])


def some(pool, rows, labels, **columns):
    return pool.take(rows).replace(labels=np.int32(labels), **columns)


@given(
    st.integers(0, 9999), st.booleans(), st.booleans(), st.sampled_from([0, 5, 40]), st.booleans()
)
def test_whatever_is_tested_is_unrelated_to_all_that_was_learned(
    pool, seed, has_groups, has_split, learned, is_fitted
):
    generator = np.random.default_rng(seed)
    rows = generator.choice(180, 90)
    is_test = has_split & (generator.random(90) < 0.3)
    groups = [f"{x} {generator.integers(12)}" * has_groups * (i % 2) for i, x in enumerate(is_test)]
    labels = generator.integers(-1, 3, 90)
    dataset = some(pool, rows, labels, is_test=is_test, groups=np.array(groups, object))
    seen = generator.choice(180, learned)

    split = split_for_testing(dataset, Provenance.of(pool.take(seen)), is_fitted)
    photo, group = split.dataset.places % 60, split.dataset.groups
    seen_groups = set(dataset.groups[np.isin(rows % 60, seen % 60)]) - {""}
    for train, test in (each for splits in split.folds.repeats for each in splits):
        assert not np.isin(photo[test], seen % 60).any()
        assert not seen_groups.intersection(group[test])
        assert split.dataset.is_test[test].all() or not has_split
        if not is_fitted:
            assert not set(photo[train]) & set(photo[test])
            assert not set(group[train]) & set(group[test]) - {""}
    assert learned or split.problem is None


def test_without_copies_or_a_past_every_image_is_tested(pool):
    split = split_for_testing(some(pool, np.arange(60), np.arange(60) % 3), Provenance())
    assert (len(split.folds.tested), split.folds.count, split.folds.groups) == (60, 5, None)


@pytest.mark.parametrize(("train", "test", "kept"), [(50, 10, (47, 10)), (10, 50, (10, 47))])
def test_of_copies_across_a_split_the_side_that_loses_less_yields(pool, train, test, kept):
    rows = np.r_[:train, 60:63, train : train + test - 3]
    dataset = some(pool, rows, rows % 2, is_test=np.arange(60) >= train)
    split = split_for_testing(dataset, Provenance())
    assert (len(split.may_learn), len(split.folds.tested)) == kept


def test_a_test_split_of_copies_alone_gives_no_score_but_all_labels_still_teach(pool):
    rows = np.r_[:20, 60:80]
    split = split_for_testing(some(pool, rows, rows % 2, is_test=rows >= 60), Provenance())
    assert len(split.may_learn) == 20
    with pytest.raises(ValueError, match="no honest score"):
        split.require_score()


def test_a_group_is_known_again_in_other_data_and_after_a_round_trip(pool):
    patients = np.array([f"p{i // 4}" for i in range(20)], object)
    past = Provenance.of(some(pool, np.arange(20), np.zeros(20), groups=patients))
    later = some(pool, np.arange(20, 40), np.arange(20) % 2, groups=np.r_[patients[:8], [""] * 12])
    split = split_for_testing(later, Provenance.from_table(past.table()), is_fitted=True)
    assert split.folds.tested.tolist() == list(range(8, 20))


def test_a_past_that_is_not_on_record_leaves_only_a_test_split(pool):
    rows, unknown = np.arange(40), Provenance(is_complete=False)
    assert "test split" in split_for_testing(some(pool, rows, rows % 2), unknown).problem
    split = split_for_testing(some(pool, rows, rows % 2, is_test=rows >= 30), unknown)
    assert len(split.folds.tested) == 10


@pytest.mark.parametrize(("labelled", "tested"), [(8, 8), (60, 12)])
def test_what_is_withheld_from_a_student_can_test_it(pool, labelled, tested):
    rows = np.arange(120)
    dataset = some(pool, rows, np.where(rows < labelled, rows % 2, -1))
    is_withheld = to_withhold(dataset, may_take_all=True)
    split = split_for_testing(dataset, Provenance.of(dataset.take(~is_withheld)))
    assert (is_withheld.sum(), len(split.folds.tested)) == (2 * tested, tested)
