"""The published networks beside PyTorch's: how far their features differ, and how fast they are.

PYTHON is an interpreter that has torch, timm and transformers. Run it on an idle machine.

Usage: python -m benchmarks.speed.networks PYTHON [--rounds N]
"""

import contextlib
import subprocess
import sys

import numpy as np

from benchmarks.shared import options, processes, record
from benchmarks.speed.sides import network_work as work

# So that PyTorch too keeps the memory that it frees.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def speeds(name: str, python: str, rounds: int) -> dict[str, list[float]]:
    """All sides stay ready and take turns of a few seconds, since a machine's speed drifts."""
    sides = {
        "keras_ssl": (sys.executable, "networks_side", processes.NO_CARD),
        "pytorch": (python, "torch_networks_side", _ALLOCATOR),
    }
    with contextlib.ExitStack() as stack:
        ready = {}
        for side, (program, module, variables) in sides.items():
            for precision in ("float32", "bfloat16"):
                job = processes.side_command(
                    program, module, {"name": name, "precision": precision}
                )
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
                started = subprocess.Popen(job, **pipes, env=processes.environment(**variables))
                ready[f"{side} {precision}"] = stack.enter_context(started)
        for process in ready.values():
            process.stdout.readline()

        def measure(key: str) -> float:
            ready[key].stdin.write(b"\n")
            return float(ready[key].stdout.readline())

        return processes.in_turns(measure, ready, rounds)


def main() -> None:
    parser = options.parser("speed.networks", __doc__)
    parser.add_argument("python")
    parser.add_argument("--rounds", type=options.count, default=7, help="default: %(default)s")
    given = parser.parse_args()
    ours = processes.side("networks_side", {}, **processes.NO_CARD)
    theirs = processes.side("torch_networks_side", {}, given.python)
    record.write(
        "networks",
        f"{parser.prog} PYTHON --rounds {given.rounds}",
        seed=0,
        theirs=theirs["versions"],
        differences={x: np.abs(np.subtract(ours[x], theirs[x])).max() for x in work.REPOSITORIES},
        speeds={x: speeds(x, given.python, given.rounds) for x in (work.TEACHER, *work.STUDENTS)},
    )


if __name__ == "__main__":
    main()
