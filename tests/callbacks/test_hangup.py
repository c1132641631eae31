"""A run whose terminal is closed."""

import signal

import pytest

from keras_ssl import runs
from tests import parts

pytest.importorskip("pty")


@pytest.mark.usefixtures("capfd")
@pytest.mark.slow
def test_a_hangup_saves_and_stops_unless_under_nohup(tmp_path):
    def hang_up(progress):
        if progress.stage == "training":
            signal.raise_signal(signal.SIGHUP)

    previous, settings = signal.signal(signal.SIGHUP, lambda *_: None), parts.settings(steps=3)
    try:
        with pytest.raises(KeyboardInterrupt, match="saved at step 1 of 3"):
            runs.train(parts.npz(tmp_path), tmp_path, settings=settings, progress=hang_up)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        runs.resume(tmp_path, progress=hang_up)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert parts.log_of(tmp_path)[-1]["step"] == 3


PROGRAM = """
import os, signal, sys
import keras_ssl as kssl
from tests import parts

def show(progress):
    if progress.stage == "training" and progress.step == 2:
        # As a shell does: the terminal becomes this process's own, whose closing sends SIGHUP.
        master, terminal = os.openpty()
        os.login_tty(terminal)
        os.close(master)
        for _ in range(3):
            signal.raise_signal(signal.SIGHUP)
    print(progress, file=sys.stderr, flush=True)

signal.signal(signal.SIGHUP, signal.SIG_DFL)
kssl.runs.train(*sys.argv[1:], settings=parts.settings(), progress=show)
"""


@pytest.mark.slow
def test_the_step_in_progress_is_saved_though_nothing_can_be_printed(tmp_path):
    process = parts.start("-c", PROGRAM, parts.npz(tmp_path), tmp_path)
    process.communicate()
    assert process.returncode
    assert max(tmp_path.glob("checkpoint/*")).name == "step-000000002.npz"
