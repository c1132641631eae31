import pytest

from keras_ssl._base.rules import Rule
from tests.tables import table

pytestmark = pytest.mark.filterwarnings("error")

BOXES = "image,x,y,w,h,species\na.png,1,2,3,4,oak\nb.png,5,6,7,8,elm\n"


def under(header, *rows):
    """The rows are those of `a.png`, `b.png` and so on."""
    return "\n".join([header, *(f"{x}.png,{row}" for x, row in zip("abcdef", rows, strict=False))])


def finding(listing, topic):
    return next(each.finding for each in listing.assumptions if each.topic == topic)


@pytest.mark.parametrize(
    ("text", "candidates"),
    [
        (BOXES, "'x', 'y', 'w', 'h', 'species'"),
        (under("image,category,true_label", "tree,oak"), "'category', 'true_label'"),
        (under("image,category,target", "tree,oak"), "'category', 'target'"),
        (under("image,dx,dx_type,age", "nv,histo,50"), "'dx', 'dx_type', 'age'"),
        (under("image,species,male,female", "oak,1,0", "elm,0,1"), "'species', 'male', 'female'"),
        (under("image,label,Label", "oak,elm"), "'label', 'Label'"),
        (under("", "oak,3", "elm,4"), "the numbers '2', '3'"),
        ("a.png 1 2\nb.png 3 4", "the numbers '2', '3'"),
        (under("image,category,category_id", "oak,3"), "'category', 'category_id'"),
        (under("image,target,dark,blurred", "1,1,0", "0,0,1"), "'target', 'dark', 'blurred'"),
    ],
    ids=range(10),
)
def test_a_weak_hint_is_asked_about(read, text, candidates):
    with pytest.raises(ValueError, match=f"--label-column one of {candidates}"):
        read(text)


@pytest.mark.parametrize(
    ("header", "row", "settings"),
    [
        ("image,y", "oak", {}),
        ("image,index", "oak", {}),
        ("image,category,label", "tree,oak", {}),
        ("image,site,category", "bog,oak", {}),
        ("image,Unnamed: 0,dx", "0,oak", {}),
        ("image,dx,Patient ID", "oak,7", {"group_column": "patient_id"}),
        ("image,label,Tree Kind", "x,oak", {"label_column": " tree_kind"}),
        ("image,C,C++", "x,oak", {"label_column": "C++"}),
        ("image,set,x", "oak,1", {"label_column": "set"}),
        ("image,label,label", "x,oak", {"label_column": "3"}),
        ("", "x,oak", {"label_column": "3"}),
        ("Labels\nBild,Art", "oak", {}),
        ("Labels", "oak", {}),
        (",label,", "oak,x", {}),
    ],
)
def test_the_column_of_labels(labels, header, row, settings):
    assert labels(under(header, row), **settings) == ["oak"]


def test_data_whose_labels_are_unclear_has_none_and_says_so(labels):
    with pytest.warns(UserWarning, match="--label-column one of 'x'.*no labels"):
        assert labels(BOXES, needs_labels=False) == [None, None]
    assert labels(under("path,width", "640", "480"), needs_labels=False) == [None, None]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label_column": "kind"}, "no column 'kind' .*'image', 'x', .*'species' for --label-col"),
        ({"path_column": "file"}, "no column 'file' .*'image', 'x', .* for --path-column"),
        ({"path_column": "species"}, "'species' of .* names no file"),
        ({"label_column": "image"}, "holds the paths"),
        ({"label_column": "x,y"}, "Expected only 0 and 1"),
    ],
)
def test_a_wrong_column_is_explained(read, settings, message):
    with pytest.raises(ValueError, match=message):
        read(BOXES, **settings)


def test_the_column_of_paths_is_asked_about_when_two_name_files(read):
    text = "left,right,label\na.png,c.png,oak\nb.png,d.png,elm\n"
    with pytest.raises(ValueError, match=r"'left', 'right' .* --path-column"):
        read(text)
    for heading, name in (("Left", "a.png"), ("right", "c.png")):
        assert read(text, path_column=heading).entries[0].name == name
    headed = text.replace("left", "image")
    assert read(headed, path_column="of another table", labels="t.csv").entries[0].name == "a.png"


def test_groups_headings_and_inferences(read):
    text = under("File,Class,Patient ID,split", "oak,7.0,train", "elm,NA,test", ",8,train")
    found = read(text, group_column="patient id")
    assert found.groups == {"a.png": "7", "c.png": "8"}
    assert found.headings == ["File", "Class", "Patient ID", "split"]
    assert [each.finding for each in found.assumptions] == [
        "t.csv gives paths from 'File'; labels from 'Class'; splits from 'split'; groups from "
        "'Patient ID'.",
        "Training uses `train`, and testing `test`.",
        "The 2 classes come from t.csv: `elm` and `oak`.",
        "No label is taken from 1 row of t.csv with an empty label.",
    ]
    assert read(text, group_column="site").groups is None


def test_the_header_is_found_above_rows_whose_files_are_missing(read):
    with pytest.warns(UserWarning, match=r"Left out 2 rows .*'x9f' \(line 2\)"):
        found = read("Bild,Art\nx9f,oak\nq,elm\na,oak\nb,elm\n")
    assert found.headings == ["Bild", "Art"]


@pytest.mark.parametrize("header", [None, ("Bild", "Art"), ("path", "label")])
def test_numbered_classes_are_no_files_where_the_first_rows_name_none(labels, header):
    rows = [(f"gone{i}.png", 1 + i % 2) for i in range(300)] + [("01.png", 2), ("02.png", 1)]
    with pytest.warns(UserWarning, match="Left out 300 rows"):
        assert labels(table(rows, header), ["01.png", "02.png"]) == ["2", "1"]


def test_labels_may_begin_far_down_a_table_without_a_header(labels):
    assert labels("a.png\n" * 300 + "b.png,oak\n") == [None, "oak"]


def test_one_hot_columns_beside_others(read, labels):
    rows = "train,p1,1,0,0", "train,p2,0,1,0", "test,p3,0,0,1"
    found = read(under("filename, split, who, x, y, z", *rows), group_column="who")
    assert [entry[1:3] for entry in found.entries] == [("x", False), ("y", False), ("z", True)]
    text = under("image,site,oak,elm", "bog,1,0", "bog,0,1")
    assert labels(text, label_column="oak, elm") == ["oak", "elm"]
    assert labels(text, label_column="oak") == ["1", "0"]


def test_one_hot_rows_with_no_class_or_several_are_counted(read):
    rows = "1,0,0", "0,1,0", "1,0,0", "0,0,0", "1,1,0", "0,0,1"
    with pytest.warns(UserWarning, match="No label is taken") as caught:
        found = read(under("image,oak,elm,Unlabeled", *rows))
    assert [entry.label for entry in found.entries] == ["oak", "elm", "oak", None, None, None]
    assert "2 rows of t.csv with no class" in str(caught[0].message)
    assert "1 row of t.csv with several classes" in str(caught[1].message)


def test_a_stray_cell_among_one_hot_columns_is_named_unless_its_row_is_left_out(read, labels):
    text = "image,oak,elm\n" + "a.png,1.000e+00,0\nb.png,N/A,1\n" * 5
    with pytest.warns(UserWarning, match="'Total'"):
        assert labels(f"{text}Total,5,5") == ["oak", "elm"]
    with pytest.raises(ValueError, match=r"Expected 0 or 1 .* line 12 has"):
        read(f"{text}c.png,1?,0")


def test_invisible_characters_make_no_class_and_hide_no_file(labels):
    with pytest.warns(UserWarning, match="read the label"):
        assert labels(under("path,label", "oak", "oak", "oak\u200b")) == ["oak"] * 3
    assert labels("at 9 AM.png,oak", ["at 9\u202fAM.png"]) == ["oak"]


def test_a_table_of_several_labels_an_image_stops(read, labels):
    text = under("image,road,water", "1,1", "1,1", "0,1")
    with pytest.raises(ValueError, match=r"in 2 of 3 rows.*--label-column one of 'road', 'water'"):
        read(text)
    with pytest.warns(UserWarning, match="have no labels"):
        assert labels(text, needs_labels=False) == [None] * 3


def test_words_that_only_resemble_a_missing_value_are_classes(labels):
    classes = ["Na", "K", "Ca", "None", "Null", "Nan"]
    assert labels(under("path,label", *classes)) == classes


def test_each_mark_of_a_missing_label_is_counted_aloud(read):
    with pytest.warns(UserWarning, match="4 rows .*'-1', 'NA', 'null'.*keep"):
        found = read(under("path,label", "-1", "0", "1", "-1", "NA", "null"))
    assert [entry.label for entry in found.entries] == [None, "0", "1", None, None, None]
    assert "4 rows of t.csv labelled '-1', 'NA', 'null'" in finding(found, "Left out")


@pytest.mark.parametrize(
    "classes",
    [
        ("clear road", "road clear"),
        ("a;b", "c"),
        ("a|b", "c"),
        ("3 7", "3", "7"),
        ("\"['a', 'b']\"", "c"),
    ],
)
def test_cells_with_several_labels_get_a_warning(labels, classes):
    with pytest.warns(UserWarning, match="seem to hold several labels"):
        assert len(set(labels(under("path,label", *classes)))) == len(classes)


def test_labels_of_several_words_get_none(labels):
    assert len(set(labels(under("path,label", "red oak", "oak", '"tench, Tinca"', "hot dog")))) == 4


def test_our_own_files_read_back(labels):
    predicted = (
        '\ufeffpath,label,confidence\r\n"./a","\'-1",0.9\r\n"b.png","0",1.0\r\n"c.png","\'=1",1'
    )
    assert labels(predicted) == ["-1", "0", "=1"]
    embedded = '\ufeffpath,f0,f1\r\n"a.png",0.5,-1e-05\r\n"b.png",0,3\r\n'
    assert labels(embedded, needs_labels=False) == [None, None]


@pytest.mark.parametrize(
    ("header", "cells", "wanted", "tests"),
    [
        ("split", "train Val2017 TRAIN", None, "b"),
        ("Usage", "Training PublicTest Training", None, "b"),
        ("split", "train test train", "none", ""),
        ("split", "0 1 2.0", "2", "c"),
        ("partition", "train Holdout train", "holdout", "b"),
    ],
)
def test_splits(read, header, cells, wanted, tests):
    found = read(
        under(f"path,dx,{header}", *(f"oak,{x}" for x in cells.split())), test_split=wanted
    )
    assert "".join(entry.name[0] for entry in found.entries if entry.is_test) == tests
    assert {entry.label for entry in found.entries} == {"oak"}


@pytest.mark.parametrize(("wanted", "expected"), [(None, [None, "z"]), ("val", ["y", None])])
def test_one_test_split_is_scored_on_and_none_is_trained_on(read, wanted, expected):
    with pytest.warns(UserWarning, match="No label is taken from 1 row .*--test-split"):
        found = read(under("path,label,split", "x,train", "y,val", "z,test"), test_split=wanted)
    assert [entry[1:3] for entry in found.entries[1:]] == [(label, True) for label in expected]


def test_an_unclear_split_is_not_guessed_in_silence(read):
    text = under("path,label,split", "x,train", "y,holdout", "z,train_val")
    with pytest.warns(UserWarning, match="'holdout', 'train_val'.*--test-split"):
        assert not any(entry.is_test for entry in read(text).entries)
    with pytest.raises(ValueError, match=r"no split 'test'.* takes `holdout`, `train`"):
        read(text, test_split="test")
    with pytest.raises(ValueError, match="no column of splits"):
        read(under("path,label", "x"), needs_labels=False, test_split="test")


NUMBERED = {f"{n}.jpg": ("red", "green", "blue")[n % 3] for n in range(1, 31)}


def export(form):
    """Label Studio numbers its tasks in the order 1, 10, 11 of the files."""
    header = ["annotation_id", "annotator", "choice", "created_at", "id", "image"]
    header += ["lead_time", "updated_at"]
    rows = enumerate(sorted(NUMBERED.items()), 1)
    return table(
        [(i + 500, 1, y, "May", i, form.format(x), i / 7, "May") for i, (x, y) in rows], header
    )


@pytest.mark.parametrize("settings", [{}, {"label_column": "choice"}, {"needs_labels": False}])
@pytest.mark.parametrize("form", ["/data/upload/3/0a1b2c3d-{}", "/data/local-files/?d=x%5C{}"])
def test_an_export_of_label_studio_labels_numbered_files(read, form, settings):
    found = read(export(form), list(NUMBERED), **settings)
    assert {entry.name: entry.label for entry in found.entries} == NUMBERED


@pytest.mark.parametrize("form", ["renamed-{}", "/tasks/presign/?fileuri=0"])
def test_row_numbers_are_not_taken_for_files_beside_paths_that_name_none(read, form):
    with pytest.raises(ValueError, match=r"'image' .* names no file .*'id' .* --path-column"):
        read(export(form), list(NUMBERED), label_column="choice")
    assert read(export(form), list(NUMBERED), path_column="id", label_column="choice").entries


def test_a_row_without_a_label_gives_way_to_one_that_has_one(labels):
    assert labels("path,label\na.png,\na.png,oak\nb.png,elm\nb.png,\n") == ["oak", "elm"]


@pytest.mark.parametrize("cells", ["0.31 1.7 2.25 3 -4.5 1e-3", '"1,5" "2,25" "3,1"', ".5 .25 ? 7"])
def test_measurements_are_no_classes(labels, cells):
    text, count = under("path,label", *cells.split()), len(cells.split())
    with pytest.raises(ValueError, match="look like measurements, as for regression"):
        labels(text)
    with pytest.warns(UserWarning, match="measurements.*no labels"):
        assert labels(text, needs_labels=False) == [None] * count
    assert labels(text, needs_labels=False, label_column="label", class_depth=0) == [None] * count
    assert len(set(labels(text, rules_off=[Rule.SIDE_FILES]))) == count


def test_codes_and_the_steps_of_a_scale_are_classes(labels):
    assert labels(under("path,label", "1.0", "2.0", "1.200e+01")) == ["1", "2", "12"]
    assert labels(under("path,label", *["0", "0.5", "1"] * 2)) == ["0", "0.5", "1"] * 2


def test_boxes_are_no_classes(read):
    with pytest.raises(ValueError, match="boxes or regions"):
        read(table([("a.png", '[{"x": 1, "rectanglelabels": ["oak"]}]')]))


def test_rows_without_a_label_keep_their_split_and_group(read):
    found = read(under("path,label,split,who", "oak,train,1", ",test,2"), group_column="who")
    assert (found.entries[1][:3], found.groups["b.png"]) == (("b.png", None, True), "2")
