import csv
import json
import unicodedata

import numpy as np
import pytest

from keras_ssl import data
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Preprocessing, open_dataset
from tests import files
from tests.tables import listed, one_hot, parquet, table, workbook


def renamed(change):
    return lambda rows: table([(change(name), label) for name, label in rows])


FORMS = {
    "mark": lambda rows: table(rows, encoding="utf-8-sig"),
    "utf-16 with tabs": lambda rows: table(rows, encoding="utf-16", delimiter="\t"),
    "semicolons": lambda rows: table(rows, delimiter=";"),
    "named delimiter": lambda rows: table(rows, before="sep=;\r\n", delimiter=";"),
    "title": lambda rows: table(rows, before="Survey, spring 2024;\n;\n", delimiter=";"),
    "title and no header": lambda rows: table(rows, None, before="My labels\n"),
    "blank rows": lambda rows: table([each for row in rows for each in (row, (), ("", ""))]),
    "no header": lambda rows: table(rows, None),
    "header case": lambda rows: table(rows, (" File Name", "CLASS ")),
    "other language": lambda rows: table(rows, ("Datei", "Art")),
    "quotes and old line ends": lambda rows: table(
        rows, quoting=csv.QUOTE_ALL, lineterminator="\r"
    ),
    "spaces": lambda rows: table([(name, f" {label} ") for name, label in rows]),
    "other order": lambda rows: table([row[::-1] for row in rows[::-1]], ("label", "image")),
    "index": lambda rows: table([(i, *row) for i, row in enumerate(rows)], ("", "file", "kind")),
    "more columns": lambda rows: table(
        [(*row, "a, b", "") for row in rows], ("path", "label", "note", "")
    ),
    "repeats and gaps": lambda rows: table([*rows, rows[0], ("trip 1/29.png", "")]),
    "decomposed accents": lambda rows: unicodedata.normalize("NFD", table(rows).decode()).encode(),
    "backslashes": renamed(lambda name: ".\\" + name.replace("/", "\\")),
    "from beside the folder": renamed(lambda name: f"photos/{name}"),
    "another machine": renamed(lambda name: "C:\\Users\\x\\" + name.upper().replace("/", "\\")),
    "bare names": renamed(lambda name: name.split("/")[1]),
    "no endings": renamed(lambda name: name.split("/")[1][:-4]),
    "numbers without zeros": renamed(lambda name: int(name.split("/")[1][:-4])),
    "two tables joined": lambda rows: table(rows[:9]) + table(rows[9:]),
    "row names of R": lambda rows: table([(f"r{i}", *row) for i, row in enumerate(rows)]),
    "list": listed,
    "list with a header": lambda rows: listed([("file", "kind"), *rows]),
    "list with the labels first": lambda rows: listed([(y, x.split("/")[1]) for x, y in rows]),
    "list in quotes": lambda rows: table(rows, None, delimiter=" "),
    "one-hot": lambda rows: table(one_hot(rows), None),
    "one-hot floats": lambda rows: table(one_hot(rows, float), None, delimiter=";"),
    "workbook": lambda rows: workbook(Sheet1=[("path", "label"), *rows]),
    "workbook with titles and a cover": lambda rows: workbook(
        About=[("Made by", "Ann")],
        Data=[("Survey",), (), *((None, *x) for x in one_hot(rows, bool))],
    ),
    "workbook in two sheets": lambda rows: workbook(
        May=[("file", "kind"), *rows[:9]], June=[("File", "Kind"), *rows[9:]]
    ),
    "parquet": lambda rows: parquet([("path", "label"), *rows]),
    "parquet one-hot": lambda rows: parquet(one_hot(rows, bool)),
}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    return folder, files.flat(folder / "photos")[:24]


def opened(folder, labels, **settings):
    return open_dataset(DataConfig(data=str(folder), labels=str(labels), **settings))


def read(survey, content, **settings):
    """The labelled rows."""
    folder, _ = survey
    (folder / "labels.csv").write_bytes(content)
    found = opened(folder / "photos", folder / "labels.csv", **settings)
    return found.take(found.labels >= 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_same_rows(survey, form):
    found = read(survey, FORMS[form](survey[1]))
    assert [(name, found.label(row)) for row, name in enumerate(found.ids)] == sorted(survey[1])
    assert found.is_train.all()


def test_excels_own_encoding_and_numbers_with_gaps(survey):
    rows = [(name, ["é", "1.0", "1"][i % 3]) for i, (name, _) in enumerate(survey[1])]
    with pytest.warns(UserWarning, match="read as Windows-1252"):
        assert read(survey, table(rows, encoding="cp1252")).class_names == ("1", "é")


def test_a_split_column_is_followed_and_a_csv_is_data_too(survey):
    rows = [
        (f"photos/{n}", label, ["train", "Test"][i > 20]) for i, (n, label) in enumerate(survey[1])
    ]
    found = read(survey, table(rows, ("path", "label", "split")))
    assert (found.is_test.sum(), found.is_train.sum()) == (3, 21)
    alone = data.load(survey[0] / "labels.csv")
    assert (len(alone.x_train), alone.test_paths[0]) == (21, "photos/trip 0/22.png")


def test_rows_without_a_file_are_named(survey):
    with pytest.warns(UserWarning, match=r"Left out 1 row of .*'gone\.png' \(line 2\)"):
        assert len(read(survey, table([("gone.png", "ant"), *survey[1]]))) == 24


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda rows: table([*rows, (rows[0][0], "other")]),
            "line 2 and line 26 .* different labels",
        ),
        (
            lambda rows: table([(*r, "x") for r in rows], ("path", "a", "b")),
            "--label-column one of 'a', 'b'",
        ),
        (lambda rows: table([("elsewhere/00.png", "ant")]), "No column .* names a file"),
        (lambda rows: b"", "is an empty file"),
        (lambda rows: b"\xd0\xcf\x11\xe0\0", "Office document of the older"),
    ],
)
def test_bad_tables_are_explained(survey, make, message):
    with pytest.raises(ValueError, match=message):
        read(survey, make(survey[1]))


def test_other_images_of_the_same_names_are_not_confused(survey, tmp_path):
    rows = files.flat(tmp_path / "other", 12)
    for name, _ in rows[:-1]:
        files.save(tmp_path / "other" / name, np.zeros((8, 8), "uint8"))
    (tmp_path / "other" / rows[-1][0]).unlink()
    (tmp_path / "other/labels.csv").write_bytes(table(rows))
    with pytest.warns(UserWarning, match="Left out 1 row of"):
        found = opened(survey[0] / "photos", tmp_path / "other/labels.csv").read(Preprocessing())
    labelled = found.take(found.labels >= 0)
    assert (len(labelled), labelled.images[:].max(), labelled.is_train.any()) == (11, 0, False)


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_table_of_a_larger_set_with_signed_labels(survey):
    rows = [(name, 2 * (i % 2) - 1) for i, (name, _) in enumerate(survey[1])]
    found = read(survey, table([(f"absent{i}.png", 1) for i in range(300)] + rows))
    assert (found.class_names, len(found)) == (("-1", "1"), 24)


def test_stray_spellings_join_their_class_but_letters_keep_their_case(survey):
    labels = ["oak"] * 9 + ["Oak", "oak.", "ｏａｋ"] + ["a", "A"] * 6
    rows = [(name, label) for (name, _), label in zip(survey[1], labels, strict=True)]
    with pytest.warns(UserWarning, match="read the label 'Oak' as 'oak'"):
        assert read(survey, table(rows)).class_names == ("A", "a", "oak")


@pytest.mark.parametrize("is_data", [False, True])
def test_the_test_rows_of_a_table_are_not_trained_on_even_without_a_label(survey, is_data):
    folder, rows = survey
    splits = ["train", "train", "train", "test"] * 6
    cells = [(f"photos/{x}", y, z) for (x, y), z in zip(rows, splits, strict=True)]
    cells[3] = cells[3][0], "", "test"
    (file := folder / "split.csv").write_bytes(table(cells, ("path", "label", "split")))
    found = open_dataset(DataConfig(data=str(file))) if is_data else opened(folder / "photos", file)
    held_back = {name.removeprefix("photos/") for name in found.ids[~found.is_train]}
    assert held_back == {name for name, _ in rows[3::4]}
    np.testing.assert_array_equal(found.is_test, ~found.is_train)


@pytest.mark.parametrize(
    ("group_column", "groups"), [(None, "aabb"), ("site", "xyxy"), ("none", [""] * 4)]
)
def test_positives_are_the_groups_unless_others_are_named(survey, group_column, groups):
    rows = [(*x, y, z) for x, y, z in zip(sorted(survey[1]), "aabb", "xyxy", strict=False)]
    content = table(rows, ("path", "label", "animal", "site"))
    found = read(survey, content, positives_column="animal", group_column=group_column)
    assert (found.groups.tolist(), found.positives.tolist()) == (list(groups), list("aabb"))


def lines_of_json(rows):
    return "".join(json.dumps({"file_name": x, "label": y}) + "\n" for x, y in rows).encode()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("metadata.jsonl", lines_of_json),
        ("metadata.csv", lambda rows: table(rows, ("file_name", "label"))),
        ("_classes.csv", lambda rows: table(one_hot(rows), None)),
    ],
)
def test_a_table_in_each_split_labels_its_files(tmp_path, name, write):
    expected = {}
    for split, count in (("train", 7), ("valid", 4)):
        rows = files.flat(tmp_path / split, count)
        (tmp_path / split / name).write_bytes(write(rows))
        expected |= {f"{split}/{file}": label for file, label in rows}
    found = data.load(tmp_path)
    labels = [found.class_names[y] for y in (*found.y_train, *found.y_test)]
    assert dict(zip(found.train_paths + found.test_paths, labels, strict=True)) == expected
    assert len(found.x_test) == 4


def test_a_list_in_json_is_data(survey):
    folder, rows = survey
    content = json.dumps([{"image": f"photos/{x}", "label": y} for x, y in rows])
    (folder / "list.json").write_text(content)
    found = data.load(folder / "list.json")
    assert [found.class_names[y] for y in found.y_train] == [y for _, y in sorted(rows)]
