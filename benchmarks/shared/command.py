"""Runs `keras-ssl` as a user does, and measures its time and its peak memory."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.shared import processes


def run(cache: Path, *arguments: object, **environment: str) -> dict:
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "keras_ssl", *map(str, arguments)],
        env=processes.environment(KERAS_SSL_CACHE=str(cache), **environment),
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"keras-ssl {arguments[0]} failed.")
    return {"seconds": round(time.perf_counter() - began, 1), "peak_mib": usage.ru_maxrss // 1024}


def rates(run: Path) -> list[float]:
    """A run's images a second in each epoch but the first, which traces."""
    lines = (run / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["images_per_second"] for line in lines[1:]]
