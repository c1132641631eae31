"""Runs the sides of a comparison in fresh processes, in turns."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.shared import record

NO_CARD = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "KERAS_TORCH_DEVICE": "cpu"}


def environment(**changes: str) -> dict[str, str]:
    # Left alone, some releases of lightly ask a server for a newer version.
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "LIGHTLY_DID_VERSION_CHECK": "True"}
    return {**quiet, **os.environ, "KERAS_BACKEND": record.backend(), **changes}


def importing(package: Path) -> dict[str, str]:
    """Variables that make Python take `keras_ssl` from this folder, wherever it is started."""
    paths = [str(package), str(record.ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths), "PYTHONSAFEPATH": "1"}


def side_command(python: str | Path, name: str, job: dict) -> list[str]:
    return [str(python), "-m", f"benchmarks.speed.sides.{name}", json.dumps(job)]


def side(name: str, job: dict, python: str | Path = sys.executable, **changes: str) -> dict:
    """What a module of `speed/sides` answers to this job."""
    command = side_command(python, name, job)
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment(**changes))
    if done.returncode:
        sys.exit(f"{name} ended with status {done.returncode}, so its result was not recorded.")
    return json.loads(done.stdout.splitlines()[-1])


def in_turns(measure: Callable[[str], dict], names: Iterable[str], rounds: int) -> dict[str, list]:
    """Each side's figures by round. The order flips every round, so that drift favours none."""
    found: dict[str, list[dict]] = {name: [] for name in names}
    for index in range(rounds):
        for name in reversed(found) if index % 2 else found:
            found[name].append(measure(name))
            print(f"Round {index + 1}, {name}: {json.dumps(found[name][-1])}", file=sys.stderr)
    return found
