import csv
import io
import warnings
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl.data._tables._formats import _opening, _parquet, _workbook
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
        ("2\nBald Male Young\na.png 1 -1 1\nb.png 1 1 1\n", {"label_column": "male"}, ["-1", "1"]),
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
        ("a.png,oak\n" * 300 + 'b.png,"elm\n' + "c.png,ash\n" * 20_000, "Line 301 .* a quote"),
    ],
    ids=range(12),
)
def test_cells_that_would_shift_or_vanish_are_an_error_with_the_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_quotes_and_spare_cells_that_lose_nothing_are_read(labels):
    text = 'path,label,note,\na.png,oak,"two,\nlines",x\nb.png,5" nail,"x" y,,,\n'
    assert labels(text) == ["oak", '5" nail']


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1251", "дуб вяз"), ("shift_jis", "猫、 猫。"), ("gbk", "猫 狗")]
)
def test_an_assumed_encoding_is_named_and_can_be_overridden(read, labels, encoding, words):
    content = table(list(zip("ab", words.split(), strict=True)), encoding=encoding)
    with pytest.warns(UserWarning, match="read as Windows-1252.*--labels-encoding") as caught:
        found = read(content)
    assert (len(caught), found.assumptions[0].topic) == (1, "Encoding")
    assert found.entries[0].label != found.entries[1].label
    assert labels(content, labels_encoding=encoding) == words.split()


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
        ("дуб.png,oak".encode("cp1251"), None, "No column .* read as Windows-1252"),
        (b"%PDF-1.7\n%\xe2\xe3\na.png,oak", None, r"t\.csv is a PDF document\. Expected a table"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), "cp1251", "is a PNG image"),
        (bytes(range(256)), None, "is a binary file of an unknown kind"),
        (b"<!DOCTYPE html><p>Sign in", None, "is a web page"),
    ],
    ids=range(8),
)
def test_what_is_not_text_is_named(read, content, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(content, labels_encoding=encoding)


def test_numbers_read_alike_in_every_format(labels):
    rows = [("id", "label"), (7, 1.0), (12, 2.5), (13, None)]
    for content in (table(rows, None), workbook(A=rows), parquet(rows)):
        assert labels(content, ["007.png", "012.png", "013.png"]) == ["1", "2.5", None]


def test_sheets_are_joined_chosen_or_asked_about(read, labels):
    one, two = [("path", "dx"), ("a.png", "oak")], [("path", "dx"), ("b.png", "elm")]
    found = read(workbook(Train=one, Test=two, hidden=[("path", "dx"), ("c.png", "ash")]))
    assert found.entries == [("a.png", "oak", False), ("b.png", "elm", True)]
    content = workbook(A=one, B=[("path", "site"), ("a.png", "bog")])
    with pytest.raises(ValueError, match=r"Several sheets .*'B' has 'path', 'site'"):
        read(content)
    with pytest.warns(UserWarning, match="Left out the sheets 'A'"):
        assert labels(content, label_column="site") == ["bog"]
    with pytest.raises(ValueError, match="row 2 of the sheet 'A' and row 2 of the sheet 'B'"):
        read(workbook(A=one, B=[one[0], ("a.png", "elm")]))


def test_limits_are_checked_before_any_row_is_read(read, monkeypatch):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2**21))
    monkeypatch.setattr(_workbook, "LARGEST_BYTES", 2**20)
    monkeypatch.setattr(_parquet, "_MOST_ROWS", 2)
    with pytest.raises(ValueError, match="unpacks to 2 MiB"):
        read(content.getvalue())
    with pytest.raises(ValueError, match="has 3 rows of 2 columns"):
        read(parquet([("path", "label"), *[("a.png", 1)] * 3]))
    monkeypatch.setattr(_opening, "LARGEST_BYTES", 4)
    with pytest.raises(ValueError, match="is a PDF document of over"):
        read(b"%PDF-1.7")
