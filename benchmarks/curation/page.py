"""Runs `explore`, and opens its page in Chromium. The flags are those of `explore`.

Usage: python -m benchmarks.curation.page TITLE MODEL DATA OUT [FLAG...]
"""

import re
import shutil
import statistics
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.shared import command, record

DRAWN = "thumbnails.length && thumbnails.every(([row]) => loaded[row].complete) && !isDue"


def opened(file: Path) -> tuple[float, str]:
    """The seconds until a new browser has drawn the map, and the page's first words."""
    with sync_playwright() as playwright:
        flags = ["--no-sandbox", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, began = browser.new_page(), time.perf_counter()
        page.goto(file.resolve().as_uri())
        while not page.evaluate(DRAWN):
            time.sleep(0.01)
        return time.perf_counter() - began, page.locator("header").inner_text()


def main(title: str, model: str, data: str, out: str, *flags: str) -> None:
    arguments = model, data, "--out", out, "--overwrite", *flags
    spent = command.run(Path(out).with_name("cache"), "explore", *arguments)
    seconds, words = zip(*(opened(Path(out, "index.html")) for _ in range(3)), strict=True)
    images, shown = (re.search(x, words[0])[1] for x in (r"([\d,]+) images, as", r"holds ([\d,]+)"))
    row = {
        "data": title,
        "model": model,
        "flags": flags,
        "seed": 0,
        "images": int(images.replace(",", "")),
        "shown": int(shown.replace(",", "")),
        "bytes": Path(out, "index.html").stat().st_size,
        "seconds_to_open": round(statistics.median(seconds), 2),
        **spent,
    }
    record.update(
        "page", "python -m benchmarks.curation.page TITLE MODEL DATA OUT", row, "data", "model"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
