import io
import json

import numpy as np
import pytest
from PIL import Image

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data import _side_tables
from keras_ssl.data._containers._opening import open_container
from keras_ssl.data._listing import Topic
from tests import archives
from tests.tables import one_hot, table

pytestmark = pytest.mark.filterwarnings("error")

# Each split has the same names, under other labels.
SPLITS = {"train": ["cat", "dog"], "test": ["dog", "cat"]}
FORMS = {
    "_classes.csv": lambda rows: table(one_hot(rows, lambda x: f" {x:d}"), None),
    "metadata.csv": lambda rows: table(rows, ("file_name", "species")),
    "metadata.jsonl": lambda rows: "".join(
        json.dumps({"file_name": x, "text": "a photo", "label": y}) + "\n" for x, y in rows
    ).encode(),
}


def members(name="metadata.csv", splits=SPLITS):
    found = {}
    for split, labels in splits.items():
        rows = [(f"{i}.png", label) for i, label in enumerate(labels)]
        found |= {f"{split}/{x}": 0 for x, _ in rows} | {f"{split}/{name}": FORMS[name](rows)}
    return found


def listing(path, **settings):
    container, config = open_container(path), DataConfig(**settings)
    return _side_tables.labelled(container.listing(config), container, config)


def summary(path, **settings):
    return " ".join((x.label or "-") + "!" * x.is_test for x in listing(path, **settings).entries)


@pytest.mark.parametrize("ending", ["", ".zip", ".tar.gz"])
@pytest.mark.parametrize("name", FORMS)
def test_each_split_has_its_own_table(tmp_path, name, ending):
    path = archives.pack(tmp_path / f"set{ending}", members(name))
    assert summary(path) == "dog! cat! cat dog"
    (told,) = (x.finding for x in listing(path).assumptions if x.topic == Topic.CLASSES)
    assert f"2 classes come from `test/{name}` and `train/{name}`" in told


def test_only_one_test_split_is_scored_on(tmp_path):
    archives.pack(tmp_path, members(splits=SPLITS | {"valid": ["cat"]}))
    assert summary(tmp_path) == "dog! cat! cat dog -!"
    assert summary(tmp_path, test_split="valid") == "-! -! cat dog cat!"
    assert summary(tmp_path, test_split="none") == "dog cat cat dog cat"


def test_a_table_at_the_top_gives_splits_and_groups_and_outranks_folders(tmp_path):
    rows = [
        ("a/1.png", "oak", "train", 7),
        ("b/2.png", "elm", "test", 8),
        ("b/3.png", "", "test", 9),
    ]
    content = table(rows, ("file_name", "label", "split", "who"))
    files = dict.fromkeys(["a/1.png", "b/2.png", "b/3.png", "b/4.png"], 0)
    archives.pack(tmp_path, files | {"metadata.csv": content})
    assert summary(tmp_path) == "oak elm! -! -"
    assert summary(tmp_path, class_depth=1) == "a b b b"
    found = listing(tmp_path, group_column="who")
    assert (found.groups["b/3.png"], found.headings[-1]) == ("9", "who")


@pytest.mark.parametrize(
    "settings", [{"rules_off": [Rule.SIDE_FILES]}, {"class_depth": 0}, {"labels": "other.csv"}]
)
def test_tables_can_be_left_alone(tmp_path, settings):
    plain = open_container(archives.pack(tmp_path, members())).listing(DataConfig(**settings))
    assert listing(tmp_path, **settings) == plain


def test_a_table_without_labels_stops_nothing(tmp_path):
    captions = table([("a/1.png", "a cat"), ("b/2.png", "a dog")], ("file_name", "text"))
    archives.pack(tmp_path, {"a/1.png": 0, "b/2.png": 0, "metadata.csv": captions})
    assert summary(tmp_path) == "a b"
    assert [x.label for x in listing(tmp_path, label_column="text").entries] == ["a cat", "a dog"]
    with pytest.raises(ValueError, match="no column 'kind'"):
        listing(tmp_path, label_column="kind")
    for content in (b"", b"camera,lens\nx,y", table([("a/1.png", 0.31), ("b/2.png", 0.7)])):
        (tmp_path / "metadata.csv").write_bytes(content)
        with pytest.warns(UserWarning, match="no labels"):
            assert summary(tmp_path) == "a b"


def picture(kind, is_mask=False):
    pixels = np.random.default_rng(0).integers(0, 255, (16, 16), "uint8")
    Image.fromarray(pixels // 128 if is_mask else pixels).save(content := io.BytesIO(), kind)
    return content.getvalue()


def pairs(path, count, second, is_mask=True):
    files = {f"{i}.jpg": picture("JPEG") for i in range(5)} | {"other.png": picture("PNG", True)}
    return archives.pack(
        path, files | {second.format(i): picture("PNG", is_mask) for i in range(count)}
    )


@pytest.mark.parametrize("ending", ["", ".zip"])
@pytest.mark.parametrize("second", ["{}.png", "{}_mask.png"])
def test_masks_beside_their_photos_are_left_out_aloud(tmp_path, second, ending):
    path = pairs(tmp_path / f"set{ending}", 4, second)
    with pytest.warns(UserWarning, match="Left out 4 files .* as masks.*--leave-out none"):
        found = listing(path, labels="labels.csv")
    assert [x.name for x in found.entries] == [*(f"{i}.jpg" for i in range(5)), "other.png"]
    assert found.assumptions[-1].topic == Topic.LEFT_OUT
    for settings in ({"leave_out": ["none"]}, {"rules_off": [Rule.SIDE_FILES]}):
        assert len(listing(path, **settings).entries) == 10


@pytest.mark.parametrize(("count", "is_mask"), [(5, False), (2, True)])
def test_photos_and_a_few_chance_pairs_are_kept(tmp_path, count, is_mask):
    assert len(listing(pairs(tmp_path, count, "{}.png", is_mask)).entries) == 6 + count
