"""The GPU command: what it skips, what it resumes, and what reaches the docs."""

import dataclasses
import json
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import keras_ssl as kssl
from benchmarks.gpu import __main__ as command
from benchmarks.gpu import collect, recipes, results, speed, step, training_side
from benchmarks.gpu.call import Call
from benchmarks.gpu.clock import Clock, Failed, OutOfTime
from benchmarks.gpu.sizes import FULL, TOY
from benchmarks.shared import record
from benchmarks.tables import goals
from tests import parts

READERS = {
    *("pyarrow", "openpyxl", "pydicom", "tifffile", "imagecodecs", "pi_heif"),
    *("tensorflow_datasets", "safetensors", "huggingface_hub", "pooch"),
}
SIDES = ["fit", "on_device", "lightly"]


@dataclasses.dataclass
class Sides:
    """Stands in for the clock. It answers for the processes, until it has started `most`."""

    most: int = 100
    lightly: dict = dataclasses.field(default_factory=lambda: {"card": "A card"})
    broken: str = ""
    started: list = dataclasses.field(default_factory=list)

    def run(self, module, job, python=None, **variables):
        name = module.rpartition(".")[2].removesuffix("_side")
        if name == "lightly_check":
            return self.lightly
        if len(self.started) == self.most:
            raise OutOfTime
        self.started.append(Path(job["folder"]).name if name == "training" else name)
        if name == self.broken:
            raise Failed(name)
        if name == "step":
            np.save(job["update"], [3.0, 4.0 if variables else 4.005])
        if name == "lightly":
            return {"ticks": list(range(job["steps"]))}
        if name == "training":
            scores = {"trained backbone knn_top1": 0.875, "trained backbone linear_top1": 0.9}
            return {"steps": 5, "seconds": 600, "precision": "float32", "scores": scores}
        return {"images_per_second": 2048.0}


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Makes one call on a card, and returns its status and the processes that it started."""
    monkeypatch.setattr(record, "RESULTS", tmp_path / "results")
    monkeypatch.setattr(speed.images, "generated", lambda *_: parts.images(2))
    for name in ("results", "out", "cifar"):
        (tmp_path / name).mkdir()

    def call(*flags, size=FULL, **behaviour):
        given = command.parser().parse_args(["--out", "out", "--minutes", "1", *map(str, flags)])
        text, sides = record.invocation(command.parser(), given), Sides(**behaviour)
        made = Call(text, tmp_path / "out", sides, size, "jax", "A card", has_bfloat16=True)
        return command.work(made, command.stages(given)), sides.started

    return call


def test_short_calls_add_up_to_each_piece_of_work_once_and_in_order(call, tmp_path):
    flags = "--data", tmp_path / "cifar", "--superclasses", tmp_path / "cifar"
    statuses, started = zip(*(call(*flags, most=3) for _ in range(6)), strict=True)
    assert not any(statuses)
    expected = ["step", "step", *SIDES, *SIDES[::-1], *recipes.RUNS]
    assert [name for each in started for name in each] == expected
    assert started[-1] == []


def test_what_is_missing_is_skipped_and_done_when_it_is_there(call, tmp_path, capsys):
    status, started = call(lightly={"error": "No module named 'lightly'"})
    assert (status, set(started)) == (0, {"step", "fit", "on_device"})
    assert re.search(r"lightly was skipped.*--data.*--superclasses", capsys.readouterr().out, re.S)
    collect.collect(tmp_path / "out")
    assert "| not run | 2,048.0 | 2,048.0 | not run | 100.0%, met |" in goals.gpu()
    assert call(lightly={"card": None}) == (0, [])
    on_cifar10 = [name for name, run in recipes.RUNS.items() if run.data == recipes.CIFAR10]
    assert call("--data", tmp_path / "cifar") == (0, ["lightly", "lightly", *on_cifar10])


def test_a_failed_stage_spares_the_others_and_is_tried_again(call):
    assert call(broken="step") == (1, ["step", *SIDES, *SIDES[::-1]])
    assert call() == (0, ["step", "step"])


def test_only_full_results_reach_the_tables(call, tmp_path):
    def tables():
        return [goals.gpu_step(), goals.gpu(), goals.gpu_recipes()]

    empty, out = tables(), tmp_path / "out"
    assert all("not run" in table for table in empty)
    assert "ncl-cifar" in call(size=TOY)[1]
    assert collect.collect(out) == 0
    shutil.copytree(out, record.RESULTS, dirs_exist_ok=True)
    assert tables() == empty

    call("--data", tmp_path / "cifar", most=9)
    assert collect.collect(out) == collect.collect(out) == 3
    checked, timed, trained = tables()
    assert "| 1.0e-03 | agrees |" in checked
    assert "| 512.0 | 2,048.0 | 2,048.0 | 4.00, met |" in timed
    assert trained.count("| 87.5% | 90.0% | 10 minutes in float32. One A card") == 1
    assert "| `ncl-cifar-plain-head` | CIFAR-10 | not run |" in trained
    assert not any(str(tmp_path) in file.read_text() for file in out.glob("*.json"))


@pytest.mark.parametrize(
    ("update", "reference"), [([3, 4.5], [3, 4]), ([3, np.nan], [3, 4]), ([0, 0], [0, 0])]
)
def test_a_wrong_or_empty_update_does_not_agree(update, reference):
    found = step.compare(np.array(update), np.array(reference))
    assert json.loads(json.dumps(found, allow_nan=False))["verdict"] == "differs"


def test_every_bundled_cifar_recipe_is_trained():
    bundled = (parts.ROOT / "keras_ssl/_recipes/bundled").glob("*cifar*.toml")
    assert {run.recipe for run in recipes.RUNS.values()} == {file.stem for file in bundled}


def test_a_part_of_cifar_cannot_pass_for_the_whole(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=parts.images(16, (32, 32, 3)), y_train=parts.labels())
    training_side.require(tmp_path / "a.npz", {"train": 16, "test": 0, "classes": 4})
    with pytest.raises(ValueError, match="Pass the whole set"):
        training_side.require(tmp_path / "a.npz", {"train": 50_000, "test": 0, "classes": 4})


@pytest.mark.parametrize(
    ("files", "expected"),
    [([], ["train"]), (["config.toml"], ["resume"]), (["config.toml", "report.html"], [])],
)
def test_a_run_is_started_resumed_or_left_alone(files, expected, tmp_path, monkeypatch):
    called = []
    for name in ("train", "resume"):
        monkeypatch.setattr(kssl.runs, name, lambda *_, name=name, **__: called.append(name))
    for name in files:
        (tmp_path / name).touch()
    training_side.finish(tmp_path, "a.npz", "ncl-cifar", {})
    assert called == expected


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGTERM.")
def test_a_process_is_asked_to_stop_and_then_made_to(tmp_path):
    (tmp_path / "stubborn.py").write_text(
        "import pathlib, signal, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: pathlib.Path(__file__ + '.asked').touch())\n"
        "time.sleep(600)"
    )
    began = time.monotonic()
    with pytest.raises(OutOfTime):
        Clock(3).run("stubborn", {}, PYTHONPATH=str(tmp_path))
    assert time.monotonic() - began < 60
    assert (tmp_path / "stubborn.py.asked").exists()


TRAINING = """
import sys

# Keras imports these if they are installed, and pandas imports pyarrow.
sys.modules.update(pandas=None, huggingface_hub=None)
import keras

del sys.modules["huggingface_hub"]
import keras_ssl

settings = {"steps": 1, "batch_size": 8, "backbone.filters": [4], "backbone.strides": [2]}
keras_ssl.runs.train(*sys.argv[1:], settings={**settings, "evaluate": False, "monitor_every": 0})
print(*sys.modules)
"""


def test_training_from_an_npz_imports_no_other_reader(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=parts.images(), y_train=parts.labels())
    output, _ = parts.finish(parts.start("-c", TRAINING, tmp_path / "a.npz", tmp_path / "run"))
    assert "keras_ssl.runs" in output.split()
    assert not READERS & set(output.split())


@pytest.mark.slow
@pytest.mark.backends
def test_it_runs_to_its_end_on_jax_without_the_zoo_tensorflow_or_other_readers(tmp_path):
    checkout, absent, out = tmp_path / "checkout", tmp_path / "absent", tmp_path / "out"
    for name in ("keras_ssl", "benchmarks"):
        shutil.copytree(parts.ROOT / name, checkout / name)
    absent.mkdir()
    names = sorted({*READERS, "tensorflow", "lightly"})
    (absent / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({names}))"
    )
    variables = {
        "PYTHONPATH": f"{checkout}:{absent}",
        "PYTHONSAFEPATH": "1",
        "KERAS_BACKEND": "jax",
    }
    flags = "--out", out, "--minutes", 25, "--size", "toy"
    output, _ = parts.finish(parts.start("-m", "benchmarks.gpu", *flags, **variables))
    assert "That was the last stage." in output
    assert results.read(out, results.STEP)[0]["verdict"] == "agrees"
    assert [run["recipe"] for run in results.read(out, results.RECIPES)] == list(recipes.RUNS)
