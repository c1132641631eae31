"""Adds the results of `python -m benchmarks.gpu` to `benchmarks/results`, except the toy ones.

Usage: python -m benchmarks.gpu.collect DIR
"""

import sys
from pathlib import Path

from benchmarks.gpu import results
from benchmarks.shared import options, record


def collect(folder: Path) -> int:
    found = [(name, run) for name in results.KEYS for run in results.real(name, folder)]
    for name, run in found:
        results.add(record.RESULTS, name, run)
    return len(found)


if __name__ == "__main__":
    flags = options.parser("gpu.collect", __doc__)
    flags.add_argument("folder", type=Path, metavar="DIR", help="that command's --out")
    if not (count := collect(folder := flags.parse_args().folder)):
        sys.exit(f"{folder} holds no result of the full size, so nothing was added.")
    print(f"Results added: {count}. `python -m benchmarks.tables` puts them into the docs.")
