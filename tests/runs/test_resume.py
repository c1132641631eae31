import errno
import json
import os
import shutil
import signal

import numpy as np
import pytest

from keras_ssl import runs
from tests import files, parts

pytestmark = pytest.mark.xdist_group("resume")

SETTINGS = parts.settings("moco", regularizer="ldreg", checkpoint_seconds=0, monitor_every=1)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    runs.train(parts.npz(folder), folder / "run", settings=SETTINGS)
    return folder / "run"


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def newest(run):
    return max((run / "checkpoint").glob("step-*"))


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["kill", "kill_in_write"])
def test_after_sigkill(whole, tmp_path, fate):
    run = tmp_path / "run"
    parts.finish(parts.program("run", parts.npz(tmp_path), run, json.dumps(SETTINGS), fate), -9)
    assert newest(run).name == "step-000000005.npz"
    runs.resume(run)
    parts.assert_same_run(run, whole)
    assert not list(run.rglob(".partial*"))


@pytest.mark.slow
def test_ctrl_c_saves_the_step_in_progress(whole, tmp_path):
    """The test of the command line sends SIGTERM."""
    number = signal.SIGINT

    def send(progress):
        if progress.step == 6:
            os.kill(os.getpid(), number)

    run, handler = tmp_path / "run", signal.getsignal(number)
    settings = {**SETTINGS, "checkpoint_seconds": 999}
    with pytest.raises(KeyboardInterrupt, match="saved at step 6 of 8"):
        runs.train(parts.npz(tmp_path), run, settings=settings, progress=send)
    assert newest(run).name == "step-000000006.npz"
    assert signal.getsignal(number) == handler
    runs.resume(run)
    parts.assert_same_run(run, whole)


@pytest.mark.slow
def test_the_loss_scale_is_restored(tmp_path):
    settings = parts.settings("vicreg", precision="mixed_float16", checkpoint_seconds=0)
    runs.train(parts.npz(tmp_path), tmp_path / "whole", settings=settings)
    cut = shutil.copytree(tmp_path / "whole", tmp_path / "cut")
    newest(cut).unlink()
    runs.resume(cut)
    parts.assert_same_run(cut, tmp_path / "whole")


@pytest.mark.slow
def test_two_workers_resume_after_one_was_killed_or_told_to_stop(tmp_path):
    data, settings = (
        parts.npz(tmp_path),
        json.dumps({**SETTINGS, "optimizer": "sgd", "regularizer": []}),
    )

    def start(folders, fates):
        return [
            parts.program("run", data, tmp_path / folder, settings, fate, TF_CONFIG=config)
            for folder, fate, config in zip(folders, fates, parts.two_workers(), strict=True)
        ]

    for worker in start(["cut", "unused"], ["none", "term"]):
        parts.finish(worker, 143)
    assert not (tmp_path / "unused").exists()
    chief, other = start(["cut", "cut"], ["resume", "resume+kill"])
    parts.finish(other, -9)
    assert "a worker was lost" in parts.finish(chief, 1)[1]
    for worker in start(["cut", "cut"], ["resume", "resume"]):
        parts.finish(worker)
    for worker in start(["straight", "straight"], ["none", "none"]):
        parts.finish(worker)
    parts.assert_same_run(tmp_path / "cut", tmp_path / "straight")


@pytest.mark.slow
def test_a_full_disk_loses_nothing(whole, copy, monkeypatch):
    def full(path, **_):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    newest(copy).unlink()
    before = files.contents(copy)
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full)
        with pytest.raises(OSError, match=r"No space left on device\. Earlier files are intact"):
            runs.resume(copy)
    assert files.contents(copy) == before
    runs.resume(copy)
    parts.assert_same_run(copy, whole)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_checkpoint_is_named_with_its_remedy(copy, damage):
    newest(copy).write_bytes(damage(newest(copy).read_bytes()))
    before = files.contents(copy)
    with pytest.raises(ValueError, match=r"8\.npz is damaged.*resume from step-000000007"):
        runs.resume(copy)
    assert files.contents(copy) == before


def test_a_changed_recipe_is_refused_with_the_difference(copy):
    with pytest.raises(ValueError, match="epochs: 2 -> 5"):
        runs.resume(copy, settings={"epochs": 5})
    config = copy / "config.toml"
    config.write_text(config.read_text().replace("weight = 0.01", "weight = 0.5"))
    with pytest.raises(ValueError, match=r"regularizer\.0\.weight: 0\.01 -> 0\.5"):
        runs.resume(copy)


def test_moved_data_is_accepted_and_changed_data_is_not(whole, copy, tmp_path):
    np.savez(tmp_path / "other.npz", x_train=parts.images(32, seed=1))
    for data in (tmp_path / "other.npz", parts.npz(tmp_path, 31)):
        with pytest.raises(ValueError, match="not those that this run started with"):
            runs.resume(copy, settings={"data": data})
    runs.resume(copy, settings={"data": parts.npz(tmp_path)})
    parts.assert_same_run(copy, whole)


def test_photos_that_were_added_meanwhile_play_no_part(tmp_path):
    photos, run = files.by_class(tmp_path / "photos"), tmp_path / "run"
    runs.train(photos, run, settings=parts.settings("supervised", checkpoint_seconds=0))
    cut = shutil.copytree(run, tmp_path / "cut")
    newest(cut).unlink()
    for index, name in enumerate(("ant/0.png", "ant/new.png", "猫/new.png", "aphid/0.png")):
        files.save(photos / name, parts.images(1, (20, 30, 3), seed=index)[0])
    runs.resume(cut)
    parts.assert_same_run(cut, run)
    (photos / "ant/03.png").unlink()
    with pytest.raises(ValueError, match=r"1 are gone or unreadable, such as ant/03\.png"):
        runs.resume(cut)
