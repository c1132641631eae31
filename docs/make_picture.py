"""Draws the README's picture: the top of the page that the notebook on shortcuts writes.

Usage: python -m docs.make_picture
"""

import json
from pathlib import Path

from benchmarks.shared import browser, record

if __name__ == "__main__":
    cells = json.loads((record.ROOT / "notebooks/8_shortcuts.ipynb").read_text())["cells"]
    names: dict = {}
    for source in ("".join(x["source"]) for x in cells if x["cell_type"] == "code"):
        exec(source, names)
        if "rows" in names:
            break
    with browser.page(900, 425) as page:
        page.goto(Path(names["desk"], "concepts/index.html").as_uri())
        page.locator(".concept [type=text]").first.fill("stamp")
        page.locator(".concept [type=checkbox]").first.check()
        page.evaluate("$('#removal').hidden = true, scrollTo(0, $('#concepts').offsetTop)")
        page.wait_for_timeout(500)
        page.screenshot(path=record.ROOT / "docs/concepts.png")
