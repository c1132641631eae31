"""Runs `explore`, opens its page in Chromium, and labels in it. The flags are those of `explore`.

Usage: python -m benchmarks.curation.page TITLE MODEL DATA OUT [FLAG...]
"""

import re
import statistics
import sys
import time
from pathlib import Path

from benchmarks.shared import browser, command, record

DRAWN = "thumbnails.length && thumbnails.every(([row]) => loaded[row].complete) && !isDue"
SHOWN = "$('.large img').decode().then(() => new Promise(requestAnimationFrame))"
CLASSES, KEYS = 10, 100


def visit(file: Path) -> dict:
    """The seconds until a new browser has drawn the map, and from a key to the next photo."""

    def timed(action: object, *arguments: object) -> float:
        began = time.perf_counter()
        action(*arguments)
        page.evaluate(SHOWN)
        return time.perf_counter() - began

    with browser.page() as page:
        began = time.perf_counter()
        page.goto(file.resolve().as_uri())
        while not page.evaluate(DRAWN):
            time.sleep(0.01)
        found = {"open": time.perf_counter() - began, "start": timed(page.press, "#label", "Enter")}
        for number in range(CLASSES - page.evaluate("classes.length")):
            page.keyboard.type(f"{'n' * page.evaluate('+(classes.length > 0)')}class {number}\n")
        keys = [timed(page.keyboard.press, str(number % CLASSES)) for number in range(KEYS)]
        assert page.evaluate("changes.size") >= KEYS
        return found | {"key": statistics.median(keys), "slowest_key": max(keys)}


def main(title: str, model: str, data: str, out: str, *flags: str) -> None:
    arguments = model, data, "--out", out, "--overwrite", *flags
    spent = command.run(Path(out).with_name("cache"), "explore", *arguments)
    visits = [visit(file := Path(out, "index.html")) for _ in range(3)]
    words = file.read_text()[:100_000]
    images, shown = (re.search(x, words)[1] for x in (r"([\d,]+) images, as", r"holds ([\d,]+)"))
    row = {
        "data": title,
        "model": model,
        "flags": flags,
        "seed": 0,
        "images": int(images.replace(",", "")),
        "shown": int(shown.replace(",", "")),
        "bytes": file.stat().st_size,
        **{f"seconds_to_{x}": round(statistics.median(y[x] for y in visits), 3) for x in visits[0]},
        **spent,
    }
    print(row)
    record.write("page", "python -m benchmarks.curation.page TITLE MODEL DATA OUT", **row)


if __name__ == "__main__":
    main(*sys.argv[1:])
