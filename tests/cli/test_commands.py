import json
import re
import signal

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl._recipes import catalog
from keras_ssl.cli import main
from keras_ssl.cli._flags import parse_assignment, parse_axis
from tests import files, parts

TINY = ["--set", "backbone={filters=[8], strides=[2], units=0}", "--batch-size", "8"]


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_help_imports_no_framework():
    output, imports = parts.finish(
        parts.start("-X", "importtime", "-m", "keras_ssl", "train", "--help")
    )
    imported = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "click" in imported
    assert not imported & {"tensorflow", "keras", "numpy"}
    for section in ("method", "projector", "regularizer"):
        assert all(name in output for name in catalog.TYPES[section])


@pytest.mark.slow
def test_sigterm_saves_and_resume_ends_with_the_table_and_no_noise(tmp_path):
    command = "-m", "keras_ssl", "train"
    process = parts.start(*command, parts.npz(tmp_path), "--out", tmp_path, *TINY, "--epochs", 40)
    assert re.match(r"Training on .+, with tensorflow in \w+\.$", process.stderr.readline())
    assert "--test-split" in process.stderr.readline()
    assert "classes" in process.stderr.readline()
    first = next(line for line in process.stderr if "for pretraining" not in line)
    assert first.startswith("epoch 1/40  step 1/160  loss")
    process.send_signal(signal.SIGTERM)
    output, errors = parts.finish(process, 143)
    assert (output, f"--resume {tmp_path}" in errors) == ("", True)
    output, errors = parts.finish(parts.start(*command, "--resume", tmp_path))
    assert output.split()[:2] == ["tap", "kNN"]
    assert "Best tap" in output
    ours = "Training on", "epoch", "Scoring", "Choosing", "The run", "Warning: The encoder"
    # What was inferred about the data has its flag.
    others = [x for x in errors.splitlines() if not re.search(r"\. \[--.+\]$|for pretraining", x)]
    assert [line for line in others if not line.startswith(ours)] == []
    assert "left" in errors
    scored = json.loads(invoke("evaluate", tmp_path, tmp_path / "images.npz", "--json").stdout)
    stored = json.loads((tmp_path / "evaluation.json").read_text())["results"]
    assert scored["results"] == parts.rows_of("trained", stored)


def test_a_messy_folder_goes_through_every_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    count = len(files.messy(tmp_path / "photos")) + 30
    rows = files.flat(tmp_path / "photos")
    (tmp_path / "labels.csv").write_text("\n".join(map(";".join, rows)), encoding="utf-8-sig")
    data = "photos", "--labels", "labels.csv"
    training = *data, *TINY, "--image-size", 8, "--epochs", 1
    for arguments, expected in [
        (["inspect", *data], "  text.jpg: it is a text file, and no image"),
        (["train", *training, "--augment", "colour", "--tensorboard"], "Best tap: `"),
        (["evaluate", "run"], "cross-validated"),
        (["fit", "run", "--out", "fitted"], "The model is in fitted"),
        (["predict", "fitted", "photos", "--out", "c.csv"], "mean confidence"),
        (["finetune", "run", "--epochs", 1, "--out", "a.keras"], "fine-tuned"),
        (["embed", "run", "photos", "--out", "a.csv", "--dims", 2], f"{count} rows of 2 features"),
        (["export", "run", "--out", "a.onnx"], "float32 (batch, 8, 8, 3)"),
        (["sweep", *training, "--grid", "regularizer=none,ldreg"], "finished  regularizer-ldreg"),
        (["report", "run", "sweep", "--csv", "b.csv"], "linear accuracy"),
        (["zoo", "add", "run", "--name", "mine", "--license", "MIT"], "zoo/mine"),
        (["zoo", "info", "zoo/mine"], '"sha256"'),
    ]:
        result = invoke(*arguments)
        assert result.exit_code == 0, result.output
        assert expected in result.output
    assert list(tmp_path.glob("run/tensorboard/events.*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--projector", "noneg"], "Did you mean 'nonneg'"),
        (["train", "--recipe", "ncl-cifar10"], "Did you mean 'ncl-cifar'"),
        (["train", "--set", "epochs"], "KEY=VALUE"),
        (["train", "--set", "optimizer.learning_rate=fast"], "must be a number"),
        (["train", "--method", "mae", "--backbone", "convnet"], "only kssl.backbones.ViT"),
        (["train", "--set", "optimizer.clipnorm=big"], "must be a number"),
        (["train", "--epochs", "0"], "at least 1"),
        (["train", "--max-time", "soon"], "such as 90s"),
        (["train", "missing.npz"], "no file or folder"),
        (["train", "."], "no readable image"),
        (["train", "--resume", "."], "no run to resume"),
        (["evaluate", "missing"], "Expected a run folder"),
        (["train", "--backbone", "mobilenetv2"], "Did you mean 'MobileNetV2'"),
        (["train", "--backbone", "gone.keras"], "There is none at gone.keras"),
        (["train", "--labels", "gone.csv"], "Expected a table"),
        (["train", "--augment", "color"], "Did you mean 'colour'"),
        (["train", "--freeze-backbone"], "starts random"),
        (["embed", "missing", "--out", "a.txt"], "Expected one of: .npz, .csv"),
        (["export", "missing", "--out", "a", "--format", "tflite"], "savedmodel, onnx, litert"),
        (["finetune", "missing", "--out", "a.h5"], "must end in .keras"),
        (["fit", "missing", "--out", "a"], "Expected a run folder"),
        (["fit", "convnet", "--out", "a", "--task", "sort"], "classify"),
        (["fit", "convnet", "--out", "a", "--recall", "cat"], "CLASS=SHARE"),
        (["predict", "missing.onnx", ".", "--out", "a.csv"], "There is none at missing.onnx"),
        (["predict", "missing", ".", "--out", "a.txt"], "must end in .csv"),
        (["compare", "missing", "--data", ".", "--out", "a.pdf"], "ends in .html"),
        (["evaluate", "missing", "--image-size", "big"], "48x144"),
        (["evaluate", "missing", "--framing", "left"], '"centre" or "whole"'),
        (["zoo", "verify", "--labels", "a.csv"], "needs --data"),
        (["zoo", "add", "missing"], "Expected a finished run"),
        (["zoo", "convert", "missing.pth"], "Expected a .safetensors"),
        (["sweep", "--grid", "seed"], "KEY=VALUE,VALUE"),
        (["report", "."], "Expected a run or a folder of runs"),
        (["zoo", "info", "missing"], "Expected a zoo name"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])


@given(
    st.recursive(st.booleans() | st.integers(-999, 999) | st.floats(-9, 9), st.lists, max_leaves=4)
)
def test_values_are_read_as_toml(value):
    assert parse_assignment(f"a.b={json.dumps(value)}") == ("a.b", value)


@pytest.mark.parametrize("text", ["5m", "nonneg", "a=b", "C:\\images", "[1,"])
def test_other_values_stay_text(text):
    assert parse_assignment(f"key={text}") == ("key", text)


def test_a_number_may_start_with_its_point():
    assert parse_assignment("key=.5") == ("key", 0.5)


@given(st.lists(st.recursive(st.integers(-9, 9) | st.text("a,[] "), st.lists, max_leaves=3)))
def test_a_grid_is_split_only_at_its_own_commas(values):
    assert parse_axis(f"key={', '.join(map(json.dumps, values))}") == ("key", values)
