import warnings

import pytest

from keras_ssl import data
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _entries, _names
from keras_ssl.data.internal import open_dataset
from tests import archives


def summary(folders, **settings):
    """Each folder has one file. It becomes its class or `-`, with `!` if tested, or `x` if gone."""
    names = [f"{folder}/1.png".removeprefix("./") for folder in folders.split()]
    names = [name.replace("~", " ") for name in names]
    with warnings.catch_warnings(action="ignore"):
        found = _entries.listing(names, _names.folders_of(names), DataConfig(**settings))
    words = {x.name: (x.label or "-") + "!" * x.is_test for x in found.entries}
    return " ".join(words.get(name, "x").replace(" ", "~") for name in names)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("train2017 val2017 test2017 unlabeled2017 annotations", "- -! -! - x"),
        ("TrainSet/a TestSet/a", "a a!"),
        ("trainset testset", "- -!"),
        ("ISIC_Training_Input ISIC_Test_Input ISIC_Training_GroundTruth", "- -! x"),
        ("seg_train/seg_train/a seg_test/seg_test/a seg_pred/seg_pred", "a a! -"),
        ("a/train a/test b/train b/test", "a a! b b!"),
        ("data/train/a data/train/b data/val/a docs", "a b a! -"),
        ("train/images val/images", "- -!"),
        ("images masks", "- x"),
        ("images/a images/b Labels/a", "a b x"),
        ("train/images train/masks val/images val/masks", "- x -! x"),
        ("images/train images/val labels/train labels/val", "- -! x x"),
        ("a/images a/masks b/images b/masks", "a x b x"),
        ("train train_masks test", "- x -!"),
        ("imagesTr labelsTr", "- x"),
        ("leftImg8bit/train/a leftImg8bit/val/a gtFine/train/a", "a a! x"),
        ("VOC/JPEGImages VOC/SegmentationClass VOC/Annotations VOC/ImageSets/Main", "- x x x"),
        ("nut/train/good nut/test/good nut/test/cut nut/ground_truth/cut", "good good! cut! x"),
        (". masks", "- x"),
        ("a b annotations", "a b x"),
        ("mask no_mask", "mask no_mask"),
        ("train/mask train/face test/mask", "mask face mask!"),
        ("mask_images plain_images", "mask_images plain_images"),
        ("frames masks hats caps bags ties", "frames masks hats caps bags ties"),
        ("bullet~train test~tube mask", "bullet~train test~tube mask"),
        ("train test~tube", "train test~tube"),
        ("road/bus road/train lab/test lab/flask", "road road lab lab"),
        ("a b no_label _unlabeled Not~Labelled unlabeled_images to-sort", "a b - - - - -"),
        ("train/a train/NoLabel test/a test/no_label", "a - a! -!"),
        ("labelled/a labelled/b unlabelled~photos/2024", "a b -"),
        ("label no_label unknown", "label no_label unknown"),
        ("a b #recycle/a a/@Recycle #snapshot/1/b", "a b x x x"),
    ],
)
def test_what_folders_imply(folders, expected):
    assert summary(folders) == expected


@pytest.mark.parametrize(
    ("folders", "settings", "expected"),
    [
        ("train/a test/a val/a", {"test_split": "VAL"}, "a -! a!"),
        ("train/a test/images val/a", {"test_split": "none"}, "a - a"),
        ("train2017 val2017", {"test_split": "val"}, "- -!"),
        ("2022/a 2023/b 2024/a", {"test_split": "2024"}, "a b a!"),
        ("a b holdout/a", {"test_split": "holdout"}, "a b a!"),
        ("train test", {"test_split": "none", "class_depth": 1}, "train test"),
        ("site/a site/b lab/a lab", {"class_depth": 2}, "a b a -"),
        ("train/a val/a", {"class_depth": 0}, "- -!"),
        ("images masks", {"leave_out": ["none"]}, "images masks"),
        ("images masks", {"leave_out": "images"}, "x masks"),
        ("a/old a b/old b", {"leave_out": ["a/Old"]}, "x a b b"),
        ("a #recycle", {"leave_out": ["none"]}, "a #recycle"),
        ("a no_label #recycle", {"rules_off": [Rule.SIDE_FILES]}, "a no_label #recycle"),
        ("images masks junk", {"leave_out": ["junk"]}, "- x x"),
        ("train2017 val2017", {"rules_off": [Rule.NAMES]}, "train2017 val2017"),
        (
            "train/images train/masks val/images",
            {"rules_off": [Rule.NAMES]},
            "images masks images!",
        ),
    ],
)
def test_settings_override_it(folders, settings, expected):
    assert summary(folders, **settings) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_split": "dev"}, "no split 'dev'.* takes `val`, or `none`"),
        ({"test_split": "train"}, "nothing is left to train on"),
        ({"class_depth": 3}, "at most 2 deep"),
        ({"class_depth": 1}, "names the splits `train` and `val`"),
        ({"leave_out": ["b"]}, "no folder 'b'.* `train`, `val` and `a`"),
        ({"leave_out": ["a"]}, "no file is left"),
    ],
)
def test_a_setting_that_matches_nothing_is_an_error(settings, message):
    with pytest.raises(ValueError, match=message):
        summary("train/a val/a", **settings)


def test_each_inference_is_told_with_its_flag(tmp_path):
    names = ("train/images/a", "train/images/b", "train/masks", "val/images/a", "val/masks")
    archives.pack(tmp_path, {f"{name}/1.png": 0 for name in names})
    with pytest.warns(UserWarning, match="2 files in `train/masks` and `val/masks`, as masks"):
        found = open_dataset(DataConfig(data=str(tmp_path))).assumptions
    assert [(x.topic, x.finding, x.setting.split()[0]) for x in found[:2]] == [
        ("Splits", "Training uses `train`, and testing `val`.", "--test-split"),
        (
            "Classes",
            "The 2 classes come from the folders at level 3: `a` and `b`.",
            "--class-depth",
        ),
    ]
    assert (found[2].topic, found[2].setting.split()[0]) == ("Left out", "--leave-out")


def test_masks_beside_a_folder_of_another_name_are_doubted_aloud(tmp_path):
    with pytest.warns(UserWarning, match="--leave-out masks"):
        found = data.load(archives.pack(tmp_path, {"hats/1.png": 0, "masks/1.png": 0}))
    assert found.class_names == ("hats", "masks")


@pytest.mark.parametrize(
    "settings", [{"test_split": "val"}, {"class_depth": 1}, {"leave_out": ["a"]}]
)
def test_one_image_refuses_what_it_cannot_obey(tmp_path, settings):
    path = archives.pack(tmp_path, {"1.png": 7}) / "1.png"
    assert archives.read(path) == ([("1.png", None, 7)], [])
    with pytest.raises(ValueError, match=f"--{next(iter(settings)).replace('_', '-')}"):
        data.load(path, **settings)


def test_a_table_as_the_data_obeys_or_refuses_each_setting(tmp_path):
    table = archives.pack(tmp_path, {"1.png": 7, "a.csv": b"path,label\n1.png,oak\n"}) / "a.csv"
    assert archives.read(table) == ([("1.png", "oak", 7)], [])
    assert archives.read(table, class_depth=0) == ([("1.png", None, 7)], [])
    with pytest.raises(ValueError, match="--leave-out is about folders"):
        data.load(table, leave_out=["oak"])
