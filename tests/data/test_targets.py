"""Numbers and lists of labels, as people write them in tables."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl.data._tables import _targets
from keras_ssl.data._tables._cells import Notes


def numbers(*cells):
    return [x and float(x) for x in _targets.numbers(cells, Notes(Path("a.csv")))]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([".", ",", ".,", ",. "]))
def test_any_decimal_mark_and_grouping_gives_the_number(cents, marks):
    point, group = marks[0], marks[-1] * (len(marks) > 1)
    cells = [f"{x / 100:_.2f}".replace(".", point).replace("_", group) for x in cents]
    assert numbers(*cells) == [x / 100 for x in cents]


def test_odd_numbers():
    assert numbers("-1", "−2", "1e3", "12%", "", "NaN") == [-1, -2, 1000, 12, None, None]
    assert numbers("0,333", "1", "1,000") == [0.333, 1, 1]
    assert numbers("1,200", "2.5") == [1200, 2.5]
    with pytest.raises(ValueError, match="decimal comma or one between thousands"):
        numbers("1,200", "7")
    with pytest.raises(ValueError, match="all in one way"):
        numbers("1,5", "1.125", "1.25")
    with pytest.raises(ValueError, match="found '3 kg'"):
        numbers("1", "3 kg")


@pytest.mark.parametrize(
    "both",
    [
        "oak;fence",
        "Oak ; fence;",
        "oak|fence",
        "oak, fence",
        "oak fence",
        "['oak', 'fence']",
        '{"choices": ["oak", "fence"]}',
    ],
)
def test_lists(both):
    found = _targets.lists([both, "oak", "oak", "fence", "", "None"], Notes(Path("a.csv")))
    assert found == [["oak", "fence"], ["oak"], ["oak"], ["fence"], [], []]


def test_a_label_may_have_spaces_and_mostly_empty_cells_are_unclear():
    notes = Notes(Path("a.csv"))
    assert _targets.lists(["red oak", "old fence"], notes) == [["red oak"], ["old fence"]]
    with pytest.raises(ValueError, match="nobody has looked"):
        _targets.lists(["oak", "", ""], notes)


@pytest.mark.parametrize(
    ("names", "count", "task"),
    [
        (["0", "0.333", "1"], 50, "regress"),
        (range(18, 92), 13, "regress"),
        (range(40), 1, "regress"),
        (["a;b", "a"], 9, "multilabel"),
        (range(100), 10, None),
        (["3", "7", "9"], 10, None),
        (["red oak", "birch"], 10, None),
    ],
)
def test_what_is_plainly_no_class(names, count, task):
    found = _targets.other_task([*map(str, names)], [count] * len(names))
    assert (found and found[1]) == task
