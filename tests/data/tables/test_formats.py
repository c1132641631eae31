import csv
import io
import json
import warnings
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl._base.rules import Rule
from keras_ssl.data._tables._formats import _grid, _opening
from keras_ssl.data._tables._formats._grid import NotATable
from tests.tables import listed, parquet, table, workbook

pytestmark = pytest.mark.filterwarnings("error", "ignore:Some cells")

AWKWARD = st.text(",;|\"' \taZ9é猫", min_size=1).map(lambda x: f"k{x}k")
WORDS = st.lists(st.text("xyzé'", min_size=1, max_size=4), min_size=1, max_size=3).map(" ".join)


def rows_of(texts):
    return st.lists(texts, min_size=1, max_size=6, unique_by=lambda x: "".join(x.lower().split()))


@given(
    rows_of(AWKWARD),
    AWKWARD,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_name_and_label_survive_any_dialect(read, labels, stem, delimiter, end, quoting, code):
    rows = [(f"{i}{stem}.png", label) for i, label in enumerate(labels)]
    content = table(rows, encoding=code, delimiter=delimiter, lineterminator=end, quoting=quoting)
    assert [entry[:2] for entry in read(content, [name for name, _ in rows]).entries] == rows


@given(rows_of(WORDS), WORDS, st.sampled_from([listed, table, lambda x: workbook(A=x)]))
def test_spaces_survive_in_names_and_labels(read, labels, stem, write):
    rows = [(f"{i} {stem}.png", label) for i, label in enumerate(labels)]
    assert [entry[:2] for entry in read(write(rows), [name for name, _ in rows]).entries] == rows


@given(st.lists(st.sampled_from(["a.png", "b", "label", "1", *',; "\n\r\t\0é']), max_size=30))
def test_any_text_is_read_or_explained(read, pieces):
    with warnings.catch_warnings(action="ignore"):
        try:
            names = {entry.name for entry in read("".join(pieces)).entries}
        except ValueError as error:
            names = {"a.png"} if "t.csv" in str(error) else set()
    assert names in ({"a.png"}, {"b.png"}, {"a.png", "b.png"})


@pytest.mark.parametrize("write", [parquet, lambda rows: workbook(A=rows)])
def test_a_damaged_file_is_explained(read, write):
    content = write([("path", "label"), ("a.png", "oak")])
    for broken in (content[:-30], content[:4] + bytes(len(content) // 2) + content[-900:]):
        with pytest.raises(ValueError, match=r"t\.csv is .*damaged"):
            read(broken)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("a 707 jet\nb Cessna\n", {}, ["707 jet", "Cessna"]),
        ("a.png   red oak  \nb.png\twhite elm\n", {}, ["red oak", "white elm"]),
        ("a  1\nb -1\n", {}, ["1", "-1"]),
        ("a.png red oak train\nb.png elm test\n", {}, ["red oak", "elm"]),
        (
            "image site species\na.png hill oak\nb.png bog elm\n",
            {"label_column": "species"},
            ["oak", "elm"],
        ),
        ("a.png 4 7\nb.png 5 8\n", {"label_column": "3"}, ["7", "8"]),
    ],
)
def test_lists(labels, text, settings, expected):
    assert labels(text, **settings) == expected


def test_a_list_of_names_with_spaces_and_no_endings(labels):
    assert labels("my a oak\nmy b elm", ["my a.png", "my b.png"]) == ["oak", "elm"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\nb.png,elm\na.png,oak, red\n", "Line 3 .* has 3 cells, and the header has 2"),
        ("path,label\na.png,oak, red\nb.png,oak, white\n", "Line 2 .* has 3 cells"),
        ("path,label,\na.png,oak, red,\n", "Line 2 .* has 4 cells"),
        ("a.png,oak\nb.png,oak, red\nc.png,elm\n", "Line 2 .* most lines have 2"),
        ('path,label\n\na.png,oak\nb.png,"elm\nc.png,ash\n', "Line 4 .* opens a quote"),
        ('path,label\na.png,"oak\nb.png,"elm"\nc.png,ash\n', "Line 2 .* opens a quote"),
        ('path,label,note\na.png,oak,"\nb.png,elm,5"\nc.png,ash\n', "Line 2 .* opens a quote"),
        ('path,label\na.png,oak\nb.png,"elm', "Line 3 .* opens a quote"),
        ('a.png\t"oak\nb.png\telm\n', "Line 1 .* opens a quote"),
        ('path;label\n"a.png;oak\nb.png;elm\n', "Line 2 .* opens a quote"),
        ('a.png oak\nb.png "elm\n', "Line 2 .* opens a quote"),
        ("2\nBald Male Old\na.png 1 -1 1\nb.png 1 1 1", "Line 3 .* give every column a heading"),
        ("a.png,oak\n" * 300 + 'b.png,"elm\n' + "c.png,ash\n" * 20_000, "Line 301 .* a quote"),
    ],
    ids=range(13),
)
def test_cells_that_would_shift_or_vanish_are_an_error_with_the_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_quotes_and_spare_cells_that_lose_nothing_are_read(labels):
    text = 'path,label,note,\na.png,oak,"two,\nlines",x\nb.png,5" nail,"x" y,,,\n'
    assert labels(text) == ["oak", '5" nail']


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "дуб вяз"),
        ("cp1252", "chêne hêtre"),
        ("cp1252", "niño árbol"),
        ("cp1250", "dąb świerk"),
        ("cp1253", "γάτα σκύλος"),
        ("shift_jis", "ねこ いぬ"),
        ("gbk", "正常 缺陷"),
    ],
)
def test_an_encoding_is_detected_and_named(read, labels, encoding, words):
    content = table(list(zip("ab", words.split(), strict=True)) * 50, encoding=encoding)
    with pytest.warns(UserWarning, match="not Unicode.*--labels-encoding") as caught:
        found = read(content)
    assert (len(caught), found.assumptions[0].topic) == (1, "Encoding")
    assert (
        [x.label for x in found.entries]
        == labels(content, labels_encoding=encoding)
        == words.split()
    )


def test_an_unsure_encoding_is_asked_about(labels):
    content = "a.png,猫\nb.png,狗".encode("gbk")
    with pytest.raises(ValueError, match=r"Cannot tell the encoding .* may be .*--labels-encoding"):
        labels(content)
    with pytest.raises(ValueError, match="Windows-1254"):
        labels("a.png,köpek\nb.png,ağaç".encode("cp1254"))
    assert labels(content, labels_encoding="gbk") == ["猫", "狗"]
    assert labels(content, rules_off=[Rule.SIDE_FILES]) == ["Ã¨", "¹·"]


def test_the_only_accent_may_be_the_last_byte_of_a_large_file(labels):
    text = f"path,note,label\nBM.png,{'x' * 100_000},a\n" * 3 + "b.png,,é"
    assert labels(text, ["BM.png", "b.png"]) == ["a", "é"]
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert labels(text.encode("cp1252"), ["BM.png", "b.png"]) == ["a", "é"]
    assert labels("BM.png,é", ["BM.png"]) == ["é"]


def test_the_encoding_of_the_labels_does_not_garble_the_datas_own_table(labels):
    settings = {"needs_labels": False, "labels": "other.csv", "labels_encoding": "cp1251"}
    for encoding in ("utf-8", "cp1251"):
        assert labels("a.png,дуб".encode(encoding), **settings) == ["дуб"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"a.png,oak\nb.png,\xff", "utf-8", "Line 2 .* is not utf-8.*--labels-encoding"),
        (b"a.png,oak", "klingon", "no encoding 'klingon'"),
        (b"a.png,oak", "hex", "no encoding 'hex'"),
        ("дуб вяз.png,oak".encode("cp1251"), None, "No column .* read as Windows-1251"),
        (b"%PDF-1.7\n%\xe2\xe3\na.png,oak", None, r"t\.csv is a PDF document\. Expected a table"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), "cp1251", "is a PNG image"),
        (bytes(range(256)), None, "is a binary file of an unknown kind"),
        (b"<!DOCTYPE html><p>Sign in", None, "is a web page"),
    ],
    ids=range(8),
)
def test_what_is_not_text_is_named(read, content, encoding, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(content, labels_encoding=encoding)
    assert isinstance(caught.value, NotATable) == ("is a " in message)


def test_numbers_read_alike_in_every_format(labels):
    rows = [("id", "label"), (7, 1.0), (12, 2.5), (13, None), (14, 1), (15, 2.5)]
    for content in (table(rows, None), workbook(A=rows), parquet(rows)):
        assert labels(content, [f"{x:03}.png" for x, _ in rows[1:]]) == [
            "1",
            "2.5",
            None,
            "1",
            "2.5",
        ]


def test_sheets_are_joined_chosen_or_asked_about(read, labels):
    one, two = [("path", "dx"), ("a.png", "oak")], [("path", "dx"), ("b.png", "elm")]
    found = read(workbook(Train=one, Test=two, hidden=[("path", "dx"), ("c.png", "ash")]))
    assert [x[:3] for x in found.entries] == [("a.png", "oak", False), ("b.png", "elm", True)]
    content = workbook(A=one, B=[("path", "site"), ("a.png", "bog")])
    with pytest.raises(ValueError, match=r"Several sheets .*'B' has 'path', 'site'"):
        read(content)
    assert labels(content, label_column="site") == ["bog"]
    with pytest.raises(ValueError, match="row 2 of the sheet 'A' and row 2 of the sheet 'B'"):
        read(workbook(A=one, B=[one[0], ("a.png", "elm")]))


def test_limits_are_checked_before_any_row_is_read(read, monkeypatch):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2**21))
    monkeypatch.setattr(_grid, "LARGEST_BYTES", 2**20)
    monkeypatch.setattr(_opening, "_MOST_ROWS", 2)
    with pytest.raises(ValueError, match="unpacks to 2 MiB"):
        read(content.getvalue())
    with pytest.raises(ValueError, match="has 3 rows of 2 columns"):
        read(parquet([("path", "label"), *[("a.png", 1)] * 3]))
    monkeypatch.setattr(_grid, "LARGEST_BYTES", 4)
    with pytest.raises(ValueError, match="is a text file of over"):
        read("a.png,oak")
    with pytest.raises(NotATable, match="is a PDF document"):
        read(b"%PDF-1.7")


@pytest.mark.parametrize("wrap", [str, lambda x: [x], lambda x: {"path": x}])
def test_the_limit_of_parquet_counts_each_repeat_of_a_text(read, wrap):
    content = parquet([("path", "note"), *[("a.png", wrap("x" * 2**15))] * 2**8])
    assert len(content) < 2**16
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_grid, "LARGEST_BYTES", 2**20)
        with pytest.raises(ValueError, match="unpacks to over 1 MiB"):
            read(content)


@pytest.mark.timeout(30)
def test_a_wide_table_is_read_or_refused_quickly(labels):
    def wide(count):
        return table([("a.png", 1, *[0] * count)], ("path", *(f"c{i}" for i in range(count + 1))))

    assert labels(wide(32_000)) == ["c0"]
    with pytest.raises(ValueError, match="over 32,768 columns"):
        labels(wide(200_000))


def test_merged_cells_label_each_of_their_rows(labels):
    rows = [
        ("Survey",),
        ("path", "label"),
        ("a.png", "oak"),
        ("b.png",),
        ("c.png",),
        ("d.png", "elm"),
    ]
    assert labels(workbook("A1:B1", "B3:B4", A=rows)) == ["oak", "oak", None, "elm"]


def test_a_formula_without_a_value_is_refused_where_it_is_needed(labels):
    content = workbook(A=[("path", "label", "sum"), ("a.png", "oak", "=1+1")])
    assert labels(content) == ["oak"]
    with pytest.raises(ValueError, match=r"sheet 'A' .* formula without a stored value in C2"):
        labels(content, label_column="sum")


def task(name, *labels, **more):
    results = [
        [{"from_name": "choice", "type": "choices", "value": {"choices": [x]}}] for x in labels
    ]
    return {
        "id": 1,
        "data": {"image": f"/data/upload/1/0a1b2c3d-{name}"},
        "annotations": [
            {"result": x, "was_cancelled": not i and len(labels) > 1} for i, x in enumerate(results)
        ],
        **more,
    }


PAIRS = {"a.png": "oak", "b.png": "elm", "c.png": "oak"}
RECORDS = [{"file_name": x, "label": y} for x, y in PAIRS.items()]
EXTRAS = {
    "annotator": 1,
    "annotation_id": 5,
    "created_at": "x",
    "updated_at": "x",
    "lead_time": 2.5,
}


@pytest.mark.parametrize(
    "value",
    [
        RECORDS,
        PAIRS,
        list(PAIRS.items()),
        [task("a.png", "ash", "oak"), task("b.png", "elm"), task("c.png", "oak")],
        [
            {"image": f"/data/upload/1/0a1b2c3d-{x}", "id": 1, "choice": y, **EXTRAS}
            for x, y in PAIRS.items()
        ],
    ],
    ids=range(5),
)
def test_json(labels, value):
    assert labels(json.dumps(value)) == labels(json.dumps(value, indent=2)) == [*PAIRS.values()]


def test_json_lines_and_tasks_that_are_not_done(labels):
    assert labels("\r\n".join(map(json.dumps, RECORDS))) == [*PAIRS.values()]
    assert labels(json.dumps(RECORDS[0])) == ["oak"]
    guessed = task("b.png", predictions=task("b.png", "ash")["annotations"])
    assert labels(json.dumps([task("a.png", "oak"), guessed])) == ["oak", None]
    assert labels("[draft]\n{1}.png,oak", ["{1}.png"]) == ["oak"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a.png": "oak",\n"b.png"}', "not a valid JSON table.* line 2"),
        ('{"a.png": "oak", "a.png": "elm"}', "'a.png' has two different values"),
        ('{"images": [{"file_name": "a.png"}], "annotations": [{"id": 1}]}', "nests its values"),
        ('{"oak": ["a.png"], "elm": ["b.png"]}', "nests its values .* a record for each image"),
        ('{"path": {"0": "a.png"}, "label": {"0": "oak"}}', 'orient="records"'),
        ('{"a":' * 100_000, "not a valid JSON table"),
    ],
    ids=range(6),
)
def test_json_that_is_no_table_is_explained(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


KEYS = st.sampled_from(["a.png", "path", "label", "data", "annotations", "result", "value", ""])
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | KEYS,
    lambda x: st.lists(x, max_size=3) | st.dictionaries(KEYS, x, max_size=3),
    max_leaves=8,
)


@given(st.lists(VALUES, min_size=1, max_size=2))
def test_any_json_is_read_or_explained(read, values):
    with warnings.catch_warnings(action="ignore"):
        try:
            told = read("\n".join(map(json.dumps, values))).assumptions[0].finding
        except ValueError as error:
            told = str(error)
    assert "t.csv" in told
