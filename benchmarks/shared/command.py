"""Runs `keras-ssl` as a user does, and measures its time and its peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path


def run(cache: Path, *arguments: object) -> dict:
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "keras_ssl", *map(str, arguments)],
        env={**os.environ, "KERAS_SSL_CACHE": str(cache)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"keras-ssl {arguments[0]} failed.")
    return {"seconds": round(time.perf_counter() - began, 1), "peak_mib": usage.ru_maxrss // 1024}
