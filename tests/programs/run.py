"""A run that meets the given fate at its sixth step, or resumes."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import keras_ssl as kssl

data, out, settings, fate = sys.argv[1:]
savez = np.savez


def die_while_writing(path, **arrays):
    savez(path, **arrays)
    os.truncate(path, Path(path).stat().st_size // 2)
    os.kill(os.getpid(), signal.SIGKILL)


original_fit = kssl.runs._training._loop.Loop._fit


def fit(loop, steps, after_step):
    """Unlike `progress`, this is reached on every worker."""

    def then_fate(logs):
        if loop.state.step == 5:
            if fate == "kill_in_write":
                np.savez = die_while_writing
            elif fate in ("kill", "term"):
                os.kill(os.getpid(), signal.SIGKILL if fate == "kill" else signal.SIGTERM)
        return after_step(logs)

    original_fit(loop, steps, then_fate)


kssl.runs._training._loop.Loop._fit = fit
try:
    if fate == "resume":
        kssl.runs.resume(out)
    else:
        kssl.runs.train(data, out, settings=json.loads(settings))
except KeyboardInterrupt:
    sys.exit(143)
