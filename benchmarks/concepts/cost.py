"""The time and the memory of `concepts` on 1,000 photos, with and without the encoder's pass.

The second call finds the patches in the cache. Run it on an idle machine.

Usage: python -m benchmarks.concepts.cost SETS
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.concepts.reading import MODEL
from benchmarks.shared import command, record


def main(sets: str) -> None:
    root = Path(sets, "trash")
    with tempfile.TemporaryDirectory() as name:
        out, cache = Path(name, "out"), Path(name, "cache")
        flags = "--labels", root / "labels.csv", "--out", out, "--overwrite"
        first, again = (
            command.run(cache, "concepts", MODEL, root / "photos", *flags) for _ in "ab"
        )
        size = (out / "index.html").stat().st_size
    record.write(
        "concept_cost",
        "python -m benchmarks.concepts.cost SETS",
        seed=0,
        first=first,
        again=again,
        page_bytes=size,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
