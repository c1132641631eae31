"""A run that meets the given fate. A fate such as `resume+kill` resumes the run first."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from keras_ssl.runs._training._recording import StepCounter

data, out, settings, fate = sys.argv[1:]
resumes, fate = fate.startswith("resume"), fate.removeprefix("resume+")
savez = np.savez


def die_while_writing(path, **arrays):
    savez(path, **arrays)
    os.truncate(path, Path(path).stat().st_size // 2)
    os.kill(os.getpid(), signal.SIGKILL)


count = StepCounter.on_train_batch_end


def then_fate(counter, batch, logs=None):
    """Unlike `progress`, this is reached on every worker."""
    count(counter, batch, logs)
    if counter._state.step == (3 if fate == "term" else 6):
        if fate == "kill_in_write":
            np.savez = die_while_writing
        elif fate in ("kill", "term"):
            os.kill(os.getpid(), signal.SIGKILL if fate == "kill" else signal.SIGTERM)


StepCounter.on_train_batch_end = then_fate
try:
    if resumes:
        kssl.runs.resume(out)
    else:
        kssl.runs.train(data, out, settings=json.loads(settings))
except KeyboardInterrupt:
    sys.exit(143)
