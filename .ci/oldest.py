"""Prints each core dependency pinned to its lower bound, for `pip install -r`."""

import re
import sys
import tomllib
from pathlib import Path

pyproject = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))
for requirement in pyproject["project"]["dependencies"]:
    if not (bound := re.fullmatch(r"([\w.-]+)>=([\d.]+)", requirement)):
        sys.exit(f"Expected NAME>=VERSION, so that the bound can be tested. Found {requirement!r}.")
    print(f"{bound[1]}=={bound[2]}")
