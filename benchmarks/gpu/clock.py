"""Runs processes within the time of one call."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.shared import processes

# What a process gets to write a checkpoint: this many seconds, or this share of a short call.
_GRACE, _GRACE_SHARE = 15, 0.1


class OutOfTime(Exception):
    """The call's time is used up, and none of its processes is left."""


class Failed(Exception):
    """A process ended with an error, which it has printed."""


class Clock:
    def __init__(self, seconds: float) -> None:
        self._grace = min(_GRACE, _GRACE_SHARE * seconds)
        self._stop_at = time.monotonic() + seconds - self._grace

    def run(
        self, module: str, job: dict, python: str | Path = sys.executable, **variables: str
    ) -> dict:
        """What this module answers to the job, in the last line that it prints."""
        if (left := self._stop_at - time.monotonic()) <= 0:
            raise OutOfTime
        command = [str(python), "-m", module, json.dumps(job)]
        environment = processes.environment(**variables)
        with (
            tempfile.TemporaryFile() as output,
            # Nothing is sent. The pipe closes if this process is killed, which a side can notice.
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, env=environment
            ) as process,
        ):
            try:
                status = process.wait(left)
            except subprocess.TimeoutExpired:
                raise OutOfTime from None
            finally:
                self._stop(process)
            if status:
                raise Failed(f"{module} ended with status {status}")
            output.seek(0)
            return json.loads(output.read().splitlines()[-1])

    def _stop(self, process: subprocess.Popen) -> None:
        """A run answers SIGTERM with a checkpoint."""
        process.terminate()
        try:
            process.wait(self._grace)
        except subprocess.TimeoutExpired:
            process.kill()
