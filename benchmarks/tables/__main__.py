"""Rewrites the figures in the README and the docs from the result files.

Usage: python -m benchmarks.tables
"""

import re

from benchmarks.shared import record
from benchmarks.tables import (
    accuracy,
    claims,
    concepts,
    curation,
    goals,
    honesty,
    overview,
    speed,
    students,
    tasks,
    zoo,
)

MODULES = (
    accuracy,
    claims,
    concepts,
    curation,
    goals,
    honesty,
    overview,
    speed,
    students,
    tasks,
    zoo,
)


def filled(text: str) -> str:
    """Each `<!-- name -->` block gets the output of the function of that name."""
    makers = {block.__name__: block for module in MODULES for block in module.BLOCKS}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- /\1 -->",
        lambda found: f"<!-- {found[1]} -->\n{makers[found[1]]()}\n<!-- /{found[1]} -->",
        text,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for page in (record.ROOT / "README.md", *record.ROOT.glob("docs/**/*.md")):
        page.write_text(filled(page.read_text()))
