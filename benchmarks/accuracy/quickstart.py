"""`keras-ssl train` with no options, from the start of the process to its end.

Usage: python -m benchmarks.accuracy.quickstart
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.shared import record, trial


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("keras-ssl"), "train"], cwd=folder, check=True
        )
        seconds = round(time.perf_counter() - began, 1)
        figures, _ = trial.summary(Path(folder, "run"))
        results = json.loads(Path(folder, "run", "evaluation.json").read_text())["results"]
    command = "python -m benchmarks.accuracy.quickstart"
    record.write("quickstart", command, **figures, seconds=seconds, results=results)


if __name__ == "__main__":
    main()
