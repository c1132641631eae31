import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._tables import _paths
from keras_ssl.data._tables._paths import Finder
from keras_ssl.data.internal import open_dataset
from tests import files

FOLDERS = st.lists(st.sampled_from(["p", "q", "val"]), max_size=3)


def by_comparing_all(names, cell):
    fits = {}
    for name in names:
        pairs = list(zip(name.split("/")[::-1], cell.split("/")[::-1], strict=False))
        if all(a == b for a, b in pairs):
            fits[name] = len(pairs), "val" not in name
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    return best[0] if len(best) == 1 else None


@given(st.lists(FOLDERS, max_size=40), st.lists(FOLDERS, min_size=10, max_size=20))
def test_the_index_agrees_with_comparing_every_name(folders, cells):
    names = sorted({"/".join([*each, "0.png"]) for each in folders})
    endings = _paths.Endings(names)
    for cell in ("/".join([*each, "0.png"]) for each in cells):
        assert endings.find(cell) == endings.find(cell[:-4]) == by_comparing_all(names, cell)
        assert endings.find(cell, is_whole=True) == (cell if cell in names else None)


@pytest.mark.parametrize("cell", ["D:\\work\\clip{}\\0.png", "0.png", "other{}/0"])
def test_the_work_grows_as_the_rows_do_when_all_files_share_a_name(tmp_path, monkeypatch, cell):
    names, calls, parts = [f"clip{i}/0.png" for i in range(500)], [], _paths._end
    monkeypatch.setattr(_paths, "_end", lambda *args: calls.append(args) or parts(*args))
    finder, cells = Finder(tmp_path, tmp_path, lambda: names), list(map(cell.format, range(500)))
    finder.settle(cells[:5])
    assert list(map(finder.find, cells)) == (names if "clip" in cell else [None] * 500)
    assert len(calls) < 10 * len(names)


def test_a_row_takes_one_look_at_the_disk_if_it_is_a_path_and_otherwise_none(tmp_path, monkeypatch):
    (tmp_path / "a.png").touch()
    looks, stat = [], os.stat
    for cell, known, count in (("a.png", None, 1), ("a", lambda: ["a.png"], 0)):
        finder = Finder(tmp_path, tmp_path.parent, known)
        finder.settle([cell])
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", lambda path: looks.append(path) or stat(path))
            assert finder.find(cell) == "a.png"
        assert len(looks) == count
        looks.clear()


def test_an_image_goes_before_its_namesakes(tmp_path):
    names = ["val/a.jpg", "train/a.txt", "a.xml", "a.aae", "b.json", "1.2.3", "1.2.4.dcm"]
    finder = Finder(tmp_path, tmp_path, lambda: names)
    assert list(map(finder.find, ["a", "b", "1.2.3", "1.2.4"])) == [names[0], None, *names[-2:]]


def test_the_names_of_an_archive_come_first_and_other_files_are_absolute(tmp_path):
    for name in ("a.png", "b.png"):
        (tmp_path / name).touch()
    finder = Finder(tmp_path, tmp_path, lambda: ["x/a.png", "y/x/a.png", "x/c.png"], False)
    assert (finder.find("./x/a.png"), finder.find("c")) == ("x/a.png", "x/c.png")
    assert finder.find("b.png") == (tmp_path.resolve() / "b.png").as_posix()
    finder = Finder(tmp_path, tmp_path, lambda: ["x/a.png"], False)
    assert finder.find("a.png") == "x/a.png"


def test_a_table_of_paths_does_not_list_its_folder(tmp_path, monkeypatch):
    rows = files.flat(tmp_path, 3)
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, [("path", "label"), *rows])), "utf-8")
    monkeypatch.setattr(Finder, "_endings", None)
    assert len(open_dataset(DataConfig(data=str(tmp_path / "t.csv")))) == 3


def test_of_two_tables_one_must_have_the_column_of_paths(tmp_path):
    name = files.flat(tmp_path, 1)[0][0]
    (tmp_path / "data.csv").write_text(f"left\n{name}")
    (tmp_path / "labels.csv").write_text(f"right,label\n{name},oak")
    tables = {"data": str(tmp_path / "data.csv"), "labels": str(tmp_path / "labels.csv")}
    assert open_dataset(DataConfig(**tables, path_column="right")).assumptions
    with pytest.raises(ValueError, match=r"no column 'top' .* for --path-column"):
        open_dataset(DataConfig(**tables, path_column="top"))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("/data/upload/3/1a2b3c4d-7.jpg", "day/7.jpg"),
        ("http://localhost:8080/data/upload/1a2b3c4d-my_oak_2.jpg", "my oak (2).jpg"),
        ("/data/upload/3/1a2b3c4d-%D0%B4%D1%83%D0%B1.jpg", "дуб.jpg"),
        ("/data/upload/3/00000000-kept.jpg", "00000000-kept.jpg"),
        ("/data/upload/3/1a2b3c4d-1.jpg", None),
        ("/data/local-files/?d=photos%5Ctest%5C1.jpg", "test/1.jpg"),
        ("/data/local-files/?d=my%20oak%20%282%29.jpg", "my oak (2).jpg"),
        ("/data/local-files/?d=night/7.jpg", None),
    ],
)
def test_the_paths_of_label_studio(tmp_path, cell, expected):
    names = [
        "day/7.jpg",
        "my oak (2).jpg",
        "дуб.jpg",
        "00000000-kept.jpg",
        "train/1.jpg",
        "test/1.jpg",
    ]
    assert Finder(tmp_path, tmp_path, lambda: names).find(cell) == expected
