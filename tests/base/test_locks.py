"""Locks on any file system, and what killed jobs leave behind."""

import errno
import multiprocessing
import os
import signal
import threading

import pytest

from keras_ssl._base import locks, writing

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:flock")


@pytest.fixture(params=[None, "ENOLCK", "EOPNOTSUPP", "ENOSYS"])
def _any_file_system(request, monkeypatch):
    def flock(*_):
        number = getattr(errno, request.param)
        raise OSError(number, os.strerror(number))

    if request.param:
        monkeypatch.setattr(fcntl, "flock", flock)


def killed_in(*contexts):
    def job():
        for context in contexts:
            if (partial := context.__enter__()) is not None:
                partial.write_text("half")
        os.kill(os.getpid(), signal.SIGKILL)

    process = multiprocessing.get_context("fork").Process(target=job)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@pytest.mark.usefixtures("_any_file_system")
def test_a_second_job_is_refused_and_nothing_is_left(tmp_path):
    out = tmp_path / "new/a.csv"
    refusal = pytest.raises(FileExistsError, match="Another job")
    with locks.exclusive(out), refusal, locks.exclusive(out):
        pass
    assert names(tmp_path) == []


@pytest.mark.usefixtures("_any_file_system")
def test_waiting_begins_when_the_holder_ends(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(locks, "_SILENT_SECONDS", 0)
    file, order = tmp_path / "a.lock", []

    def second():
        with locks.waiting(file):
            order.append("second")

    with locks.waiting(file):
        with pytest.raises(TimeoutError), locks.waiting(file, blocking=False):
            pass
        (thread := threading.Thread(target=second)).start()
        while "Waiting for the job" not in caplog.text and thread.is_alive():
            thread.join(0.01)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


@pytest.mark.usefixtures("_any_file_system")
@pytest.mark.parametrize("write", [writing.atomic, writing.atomic_folder])
def test_the_next_job_removes_what_a_killed_one_left_of_its_target_alone(tmp_path, write):
    out = tmp_path / "a[1]"
    killed_in(locks.exclusive(out), write(out))
    assert writing.unfinished(tmp_path) == [out]
    with write(tmp_path / "b") as other:
        other.write_text("whole")
        with locks.exclusive(out):
            assert writing.unfinished(tmp_path) == [tmp_path / "b"]
    assert names(tmp_path) == ["b"]


def test_a_run_folder_is_cleared_of_all_but_a_live_jobs_files(tmp_path):
    stale = tmp_path / "checkpoint/step-000000007.npz", tmp_path / "encoder.keras"
    killed_in(locks.exclusive_folder(tmp_path), *map(writing.atomic, stale))
    live = tmp_path / "features.csv"
    with locks.exclusive(live), writing.atomic(live) as partial:
        partial.write_text("whole")
        with locks.exclusive_folder(tmp_path):
            pass
    assert names(tmp_path) == ["checkpoint", "features.csv"]


def test_a_folder_that_was_moved_aside_comes_back(tmp_path, monkeypatch):
    out, rename = tmp_path / "model", type(tmp_path).rename
    out.mkdir()
    (out / "weights").touch()

    def full_disk(source, target):
        if source.name == "new":
            raise OSError(errno.ENOSPC, "No space left")
        return rename(source, target)

    monkeypatch.setattr(type(tmp_path), "rename", full_disk)
    with pytest.raises(OSError, match="intact"), writing.atomic_folder(out) as partial:
        partial.mkdir()
    assert names(tmp_path) == ["model", "model/weights"]
