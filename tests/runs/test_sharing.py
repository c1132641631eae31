"""Two jobs with one target, and a disk that is full from the start."""

import errno
import os
import shutil

import pytest

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl._base import locks, writing
from tests import files, parts

TAKEN = "Another job is writing"


def test_a_run_in_progress_is_neither_replaced_nor_resumed(tmp_path):
    data, run, settings, tried = parts.npz(tmp_path), tmp_path / "run", parts.settings(steps=1), []

    def rival(_):
        before = files.contents(run)
        with pytest.raises(FileExistsError, match=TAKEN):
            runs.train(data, run, settings={**settings, "seed": 1}, overwrite=True)
        with pytest.raises(FileExistsError, match=TAKEN):
            runs.resume(run)
        tried.append(files.contents(run) == before)

    runs.train(data, run, settings=settings, progress=rival)
    assert tried == [True]
    assert not list(tmp_path.rglob(".*"))


def test_of_two_embeds_the_second_is_refused(trained, tmp_path, tmp_path_factory, monkeypatch):
    # Features that another test has cached would come with no report of progress.
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path_factory.mktemp("cache")))
    out, tried = tmp_path / "a.csv", []

    def rival(_):
        if not tried:
            with pytest.raises(FileExistsError, match=TAKEN):
                runs.embed(trained, None, out, overwrite=True)
        tried.append(1)

    rows, _ = runs.embed(trained, None, out, progress=rival)
    assert tried
    assert (len(out.read_text().splitlines()), list(tmp_path.iterdir())) == (rows + 1, [out])


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("a.keras", lambda run, out: runs.export(run, out)),
        ("a.keras", lambda run, out: runs.fine_tune(run, out=out)),
        ("a.html", lambda run, out: kssl.report.write(run, out)),
        ("a.png", lambda run, out: runs.inspect(picture=out)),
        ("mine", lambda run, out: kssl.zoo.add(run, out.name, out.parent, license="MIT")),
    ],
)
def test_so_is_every_other_job(trained, tmp_path, name, job):
    with locks.exclusive(tmp_path / name), pytest.raises(FileExistsError, match=TAKEN):
        job(trained, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_so_is_a_sweep_under_another_name_of_the_folder(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with locks.exclusive_folder(tmp_path), pytest.raises(FileExistsError, match=TAKEN):
        runs.sweep(out=tmp_path / "link", grid={"seed": [0]})


def test_the_lock_of_a_killed_job_is_no_obstacle(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / ".lock").touch()
    runs.resume(run, settings={"evaluate": False})
    assert not (run / ".lock").exists()


@pytest.mark.parametrize("good_writes", [0, 3])
@pytest.mark.slow
def test_after_a_full_disk_at_the_start_the_advice_works(good_writes, tmp_path, monkeypatch):
    data, run, settings, writes = parts.npz(tmp_path), tmp_path / "run", parts.settings(steps=1), []

    def fsync(_):
        writes.append(1)
        if len(writes) > good_writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(writing.os, "fsync", fsync)
        with pytest.raises(OSError, match="No space left"):
            runs.train(data, run, settings=settings)
    # An empty folder of checkpoints is no run.
    (run / "checkpoint").mkdir(parents=True, exist_ok=True)
    runs.train(data, run, settings=settings)
    assert {"environment.json", "report.html"} < {path.name for path in run.iterdir()}
