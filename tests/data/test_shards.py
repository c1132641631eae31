import json

import pytest

from keras_ssl import data
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers._opening import open_container
from tests import archives
from tests.archives import pack, parquet, png, read


def sample(key, tone, **sidecars):
    fields = {x: json.dumps(value).encode() for x, value in sidecars.items()}
    return {f"{key}.png": tone, **{f"{key}.{x}": content for x, content in fields.items()}}


def test_webdataset_samples_take_their_cls_and_their_shards_split(tmp_path):
    pack(tmp_path / "in-train-0000.tar", sample(0, 1, cls=10, txt="A cat") | sample(1, 2, cls=2))
    pack(tmp_path / "in-train-0001.tar", sample(0, 3, cls=-1, npy=0))
    pack(tmp_path / "in-val-0000.tar", sample(0, 4, cls=10))
    found = data.load(tmp_path)
    assert (found.class_names, found.skipped) == (("2", "10"), {})
    assert archives.rows(found) == (
        [
            ("in-train-0000.tar/0.png", "10", 1),
            ("in-train-0000.tar/1.png", "2", 2),
            ("in-train-0001.tar/0.png", None, 3),
        ],
        [("in-val-0000.tar/0.png", "10", 4)],
    )


def test_webdataset_json_gives_labels_and_groups(tmp_path):
    for tone, split in enumerate(("train", "val")):
        notes = {"label": "oak", "dx": "ill", "Patient": tone, "box": [1, 2]}
        pack(tmp_path / split / "000.tar.gz", sample(f"cat.{tone}", tone, json=notes))
    assert read(tmp_path) == ([("cat.0.png", "oak", 0)], [("cat.1.png", "oak", 1)])
    assert read(tmp_path, label_column="dx")[0][0][1] == "ill"
    listing = open_container(tmp_path).listing(DataConfig(group_column="patient"))
    assert listing.groups == {"cat.0.png": "0", "cat.1.png": "1"}
    with pytest.raises(ValueError, match=r"no column 'kind' .*'label', 'dx'"):
        data.load(tmp_path, label_column="kind")


def test_webdataset_samples_of_several_images(tmp_path):
    path = pack(tmp_path / "a.tar", {"0.png": 1, "0.seg.png": 2})
    with pytest.raises(ValueError, match=r"`png` and `seg.png`. Choose one with --path-column"):
        data.load(path)
    assert read(path, path_column="png")[0] == [("0.png", None, 1)]
    pack(path, {"0.left.png": 1, "0.right.png": 2, "0.cls": b"5\n"})
    with pytest.raises(ValueError, match=r"`left.png` and `right.png`. Choose one with --path-col"):
        data.load(path)
    assert read(path, path_column="right.png")[0] == [("0.right.png", "5", 2)]


def test_hugging_face_parquet_keeps_its_classes_and_splits(tmp_path):
    names = {"label": ["zebra", "crane", "ant", "crane"]}
    shards = {
        "train-00000-of-00002": ([1, 2, 3, 4], ["b.png", "/x/a.png", None, "c.png"], [0, 3, -1, 2]),
        "train-00001-of-00002": ([5], ["c.png"], [None]),
        "test-00000-of-00001": ([6], None, [-1]),
        "validation-00000-of-00001": ([7], ["v.png"], [0]),
    }
    for name, (tones, paths, labels) in shards.items():
        parquet(tmp_path / "data" / f"{name}.parquet", tones, paths, names, label=labels)
    found = data.load(pack(tmp_path, {"README.md": b"Hello"}))
    assert found.class_names == ("zebra", "crane", "ant", "crane (3)")
    assert (found.y_train.tolist(), found.y_test.tolist()) == ([0, 3, -1, 2, -1], [-1, 0])
    assert found.x_train[:, 0, 0, 0].tolist() == [1, 2, 3, 4, 5]
    first = "data/train-00000-of-00002.parquet"
    assert found.train_paths[:4] == ("b.png", "x/a.png", f"{first}/000002", f"{first}/000003/c.png")
    assert len(data.load(tmp_path, test_split="none").x_train) == 7


def test_parquet_stops_where_two_columns_are_plausible(tmp_path):
    names = {"fine_label": ["a", "b"], "kind": ["c", "d"]}
    columns = {"fine_label": [0, 1], "kind": [1, 0], "edited": [png(8), png(9)], "who": [1.0, None]}
    path = parquet(tmp_path / "a", [1, 2], ["1", "2"], names, **columns)
    with pytest.raises(ValueError, match=r"`image` and `edited`. Choose one with --path-column"):
        data.load(path)
    with pytest.raises(
        ValueError, match=r"`fine_label` and `kind`. Choose one with --label-column"
    ):
        data.load(path, path_column="image")
    assert read(path, path_column="image", class_depth=0)[0] == [("1", None, 1), ("2", None, 2)]
    expected = [("a/000000", "d", 8), ("a/000001", "c", 9)]
    assert read(path, path_column="edited", label_column="Kind")[0] == expected
    config = DataConfig(path_column="image", label_column="kind", group_column="who")
    assert open_container(path).listing(config).groups == {"1": "1"}
    with pytest.raises(ValueError, match=r"no column '4' .* for --group-column"):
        open_container(path).listing(config.replace(group_column="4"))


def test_parquet_with_a_column_of_splits_and_a_row_without_bytes(tmp_path):
    columns = {"split": ["train", "train", "test"], "category": ["x", "y", "x"]}
    path = parquet(tmp_path / "a", [1, None, 3], ["1", "2", "3"], **columns)
    with pytest.warns(UserWarning, match=r"2 \(it has no image bytes"):
        assert read(path) == ([("1", "x", 1)], [("3", "x", 3)])


def test_parquet_without_image_bytes_is_no_container(tmp_path):
    assert open_container(parquet(tmp_path / "a", [None], ["1.png"], hash=[b"\1\2"])) is None


def test_a_label_that_the_parquet_file_does_not_name_is_an_error(tmp_path):
    path = parquet(tmp_path / "a", [1, 2], names={"label": ["a"]}, label=[0, 1])
    with pytest.raises(ValueError, match=r"A row of .* has 1 as its 'label'"):
        data.load(path)
