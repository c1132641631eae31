"""The published networks beside PyTorch's: how far their features differ, and how fast they are.

PYTHON is an interpreter that has torch, timm and transformers. Run it on an idle machine.

Usage: python -m benchmarks.speed.networks PYTHON [--rounds N] [--compile]
"""

import numpy as np

from benchmarks.shared import options, processes, record
from benchmarks.speed.sides import network_work as work

# So that PyTorch too keeps the memory that it frees.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def main() -> None:
    parser = options.parser("speed.networks", __doc__)
    parser.add_argument("python")
    parser.add_argument("--rounds", type=options.count, default=2, help="default: %(default)s")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    given = parser.parse_args()

    def side(name: str, job: str = "speeds") -> dict:
        if name == "keras_ssl":
            return processes.side("networks_side", {"job": job}, **processes.NO_CARD)
        asked = {"job": job, "compiles": name == "compiled"}
        return processes.side("torch_networks_side", asked, given.python, **_ALLOCATOR)

    ours, theirs = side("keras_ssl", "features"), side("pytorch", "features")
    differences = {x: np.abs(np.subtract(ours[x], theirs[x])).max() for x in work.REPOSITORIES}
    names = "keras_ssl", "pytorch", *["compiled"] * given.compile
    command = f"{parser.prog} PYTHON --rounds {given.rounds}{' --compile' * given.compile}"
    speeds = processes.in_turns(side, names, given.rounds)
    record.write("networks", command, seed=0, differences=differences, speeds=speeds)


if __name__ == "__main__":
    main()
