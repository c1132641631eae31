"""Converted checkpoints against PyTorch's own results."""

import argparse
import json
import sys

import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner

from keras_ssl import runs, zoo
from keras_ssl.cli import main
from keras_ssl.zoo._converting import _conventions, _files
from keras_ssl.zoo._converting._ledger import Ledger
from tests import parts
from tests.golden import make_networks

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CIFAR100 = (0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)


@pytest.fixture
def made():
    from tests.zoo import torch_resnets

    torch_resnets.torch.manual_seed(0)
    return torch_resnets


def assert_matches(folder, images, **expected):
    found = zoo.load(folder, input_shape=images.shape[1:])(images.astype("float32"))
    assert list(found) == list(expected)
    for tap, values in expected.items():
        # Two images differ by far more than the tolerance.
        assert np.abs(np.diff(np.asarray(values), axis=0)).max() > 1e-2
        np.testing.assert_allclose(found[tap], values, rtol=0, atol=1e-4)


def pictures(side):
    images = parts.images(2, (side, side, 3))
    images[1] //= 4
    return images


@pytest.mark.slow
def test_transformers_layout_is_read(tmp_path):
    name = "resnet18-microsoft"
    with pytest.warns(UserWarning, match="--normalization imagenet"):
        folder = zoo.convert(f"hf://{make_networks.REPOSITORIES[name]}", zoo=tmp_path)
    assert_matches(folder, make_networks.pictures(), backbone=np.load(make_networks.FILE)[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18-timm", "resnet50-timm"])
def test_timms_own_files_give_timms_features(name, tmp_path):
    folder = zoo.convert(f"hf://{make_networks.REPOSITORIES[name]}", zoo=tmp_path)
    assert_matches(folder, make_networks.pictures(), backbone=np.load(make_networks.FILE)[name])
    source = zoo.info(folder)["converted"]
    assert zoo.info(folder)["preprocessing"]["crop_fraction"] == 0.95
    assert (source["interpolation"], source["assumed"], source["left_out"]) == (
        "bicubic",
        [],
        ["fc"],
    )


@pytest.mark.backends
def test_solo_learn_with_a_non_negative_head(made, tmp_path):
    nn, file = made.nn, tmp_path / "ncl-ep=199.ckpt"
    head = nn.Sequential(nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 16))
    others = {
        "classifier": nn.Linear(512, 100),
        "momentum_projector": nn.Sequential(nn.Linear(2, 2)),
    }
    model = made.trained(backbone=made.resnet(small_padding=2), projector=head, **others)
    made.torch.save({"state_dict": model.state_dict(), "hparams": argparse.Namespace(a=1)}, file)
    settings = {"method_kwargs": {"non_neg": "rep_relu"}, "data": {"dataset": "cifar100"}}
    (tmp_path / "args.json").write_text(
        json.dumps(settings | {"augmentations": [{"crop_size": 32}]})
    )
    result = CliRunner().invoke(main, ["zoo", "convert", str(file), "--out", str(tmp_path)])
    assert "left out: classifier, momentum_projector." in result.stderr
    assert "assumed" not in result.stderr
    h = made.features(model.backbone, images := pictures(32), *CIFAR100)
    folder = tmp_path / "ncl-ep-199"
    assert_matches(folder, images, backbone=h, head_1=head[:2](h), projection=head(h).relu())
    assert str(tmp_path) not in (folder / "manifest.json").read_text()
    with pytest.raises(FileNotFoundError, match="has no recipe"):
        runs.train(out=tmp_path / "run", recipe=folder)


@pytest.mark.backends
def test_lightly_with_batch_norm_in_its_head(made, tmp_path):
    nn, file = made.nn, tmp_path / "a.pth"
    head = nn.Sequential(
        *(nn.Linear(512, 32), nn.BatchNorm1d(32), nn.ReLU()),
        *(nn.Linear(32, 24, bias=False), nn.BatchNorm1d(24, affine=False), nn.ReLU()),
        *(nn.Linear(24, 8, bias=False), nn.BatchNorm1d(8)),
    )
    backbone = nn.Sequential(*made.resnet().children())
    model = made.trained(backbone=backbone, projection_head=nn.ModuleDict({"layers": head}))
    made.torch.save(nn.DataParallel(model).state_dict(), file, _use_new_zipfile_serialization=False)
    with pytest.warns(
        UserWarning, match="assumed: --normalization imagenet --head-activation none"
    ):
        folder = zoo.convert(file, zoo=tmp_path, image_size=64)
    h = made.features(backbone, images := pictures(64), *IMAGENET)
    assert_matches(
        folder, images, backbone=h, head_1=head[:3](h), head_2=head[:6](h), projection=head(h)
    )


@pytest.mark.backends
def test_lightlys_own_resnet34_whose_row_of_children_has_no_relu(made, tmp_path):
    whole = made.resnet(34, small_padding=1, side="shortcut")
    kept = (x for name, x in whole.named_children() if name not in ("relu", "maxpool"))
    model = made.trained(backbone=made.nn.Sequential(*kept))
    made.torch.save(model.state_dict(), tmp_path / "a.pth")
    with pytest.warns(UserWarning, match="--stem-padding 1"):
        folder = zoo.convert(tmp_path / "a.pth", zoo=tmp_path)
    expected = made.features(model.backbone, images := pictures(32), *IMAGENET)
    found = zoo.load(folder, tap="backbone")(images.astype("float32"))
    # These random weights give large features.
    np.testing.assert_allclose(found, expected, atol=1e-5 * float(expected.max()))


def test_without_pytorch_its_build_for_cpus_is_advised(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    np.savez(tmp_path / "zipped.npz", a=np.ones(2))
    with pytest.raises(ImportError, match=r"needs PyTorch.*pip install .*/whl/cpu"):
        _files.read(tmp_path / "zipped.npz")


@pytest.mark.backends
def test_a_file_runs_no_code(made, tmp_path):
    class Writer:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    content = {"state_dict": {"a": made.torch.ones(2)}, "other": Writer()}
    made.torch.save(content, tmp_path / "new.pth")
    assert list(_files.read(tmp_path / "new.pth")) == ["a"]
    made.torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(ValueError, match="only its author's code"):
        _files.read(tmp_path / "old.pth")
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    ("names", "is_small", "expected"),
    [
        (["conv1.weight", "fc.weight"], False, {"normalization": "imagenet", "image_size": 224}),
        (["online_cls.1.weight"], False, {"normalization": "none"}),
        (["classifier.weight"], True, {"normalization": "cifar10", "stem_padding": 2}),
        (["backbone.0.weight"], True, {"normalization": "imagenet", "stem_padding": 1}),
    ],
)
def test_each_librarys_habits_are_assumed_aloud(names, is_small, expected):
    ledger = Ledger(dict.fromkeys(names, np.ones((10, 2))), ())
    plain, habits = _conventions.usual(ledger, is_small, True, False)
    assert expected.items() <= habits.items()
    with pytest.warns(UserWarning, match=f"assumed: --normalization {expected['normalization']}"):
        _conventions.settle(plain, habits, {}, {})
    with pytest.raises(ValueError, match="means and then their deviations"):
        _conventions.settle(plain, habits, {}, {"normalization": "124,116,104,58,57,57"})


def test_a_weight_is_used_or_known_to_be_spare_or_listed():
    spare = ["fc.weight", "net.predictor.0.bias", "queue_ptr", "momentum_net.0.weight"]
    tensors = dict.fromkeys(["net.a", *spare, "net.0.se.fc.weight", "head.w"], np.ones(1))
    (ledger := Ledger(tensors, ["head"])).take("net.a", [1])
    with pytest.raises(ValueError, match=r"head: net\.0\.se\.fc\.weight\. .* --leave-out net\.0$"):
        ledger.close()
    (ledger := Ledger(tensors, ["head", "net.0"])).take("net.a", [1])
    assert ledger.close() == ["head", "net.0", "fc", "net.predictor", "queue_ptr", "momentum_net"]
    with pytest.raises(ValueError, match="hea matches no weight"):
        Ledger(tensors, ["hea"])


def blocks(start, counts=(2, 2, 2, 2)):
    names = [f"layer{n}.{b}.conv1" for n, count in enumerate(counts, 1) for b in range(count)]
    return {f"{start}{x}.weight": np.ones((64, 3, 7, 7), "float16") for x in ("conv1", *names)}


@pytest.mark.filterwarnings("ignore:The weights do not show")
@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"blocks.0.attn.weight": np.ones(1)}, "The checkpoint has: blocks"),
        (blocks("", (3, 4, 23, 3)), r"has \[3, 4, 23, 3\] blocks"),
        (blocks("a.") | blocks("b."), "several ResNets: a, b"),
        (blocks(""), "`bn1.running_mean`, and the checkpoint lacks it"),
        (blocks("") | {"conv1.weight": np.ones((64, 1, 7, 7))}, "input width of 1"),
    ],
)
def test_other_networks_are_refused_and_nothing_is_written(tensors, message, tmp_path):
    safetensors.numpy.save_file(tensors, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match=message):
        zoo.convert(tmp_path / "a.safetensors", zoo=tmp_path / "zoo")
    assert not (tmp_path / "zoo").exists()


def test_other_files_are_named(tmp_path):
    (file := tmp_path / "a.pth").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match="is a Git LFS pointer"):
        zoo.convert(file, zoo=tmp_path)
    file.write_bytes(safetensors.numpy.save(blocks(""))[:-10])
    with pytest.raises(ValueError, match="It is damaged"):
        zoo.convert(file, zoo=tmp_path)


@pytest.mark.parametrize("channels", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_a_stem_of_other_channels_needs_a_normalization_that_fits(channels, tmp_path):
    tensors = safetensors.numpy.load_file(_files.locate("hf://timm/resnet18.a1_in1k"))
    # On grey images, the kernel's sum over the channels does what the kernel does.
    grey = tensors["conv1.weight"].sum(axis=1, keepdims=True)
    stem = {"conv1.weight": np.repeat(grey / channels, channels, axis=1)}
    for name, changes in (("colour", {}), ("other", stem)):
        safetensors.numpy.save_file(tensors | changes, tmp_path / f"{name}.safetensors")
    given = {"zoo": tmp_path, "image_size": 32}
    with pytest.raises(ValueError, match=f"width of {channels}, and the normalization is for 3"):
        zoo.convert(tmp_path / "other.safetensors", normalization="imagenet", **given)
    own = [0.5] * channels + [0.25] * channels
    other = zoo.convert(tmp_path / "other.safetensors", normalization=own, **given)
    colour = zoo.convert(
        tmp_path / "colour.safetensors", normalization=[0.5] * 3 + [0.25] * 3, **given
    )
    images = pictures(32)[..., :1]
    expected = zoo.load(colour, "backbone")(images.repeat(3, axis=3))
    assert_matches(other, images.repeat(channels, axis=3), backbone=expected)
