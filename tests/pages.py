"""Pages in a real browser."""

import contextlib
import csv
import json
import re
import shlex

from click.testing import CliRunner

from benchmarks.shared import browser
from keras_ssl.cli import main


@contextlib.contextmanager
def opened(file, width=1280, **options):
    """It may load nothing, log nothing and ask nothing, but whether to leave unsaved work."""
    with browser.page(width, 740, **options) as page:
        events, page.warnings = [], []
        for kind in ("request", "console", "pageerror"):
            page.on(kind, lambda event: events.append(event))
        page.on("dialog", lambda dialog: (page.warnings.append(dialog.type), dialog.accept()))
        page.goto(file.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == width
        yield page
        assert {str(getattr(event, "url", event)) for event in events} == {file.as_uri()}, events
        assert set(page.warnings) <= {"beforeunload"}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tabs_to(page, selector, key="Tab"):
    for count in range(100):
        if page.evaluate("(x) => document.activeElement.matches(x)", selector):
            return count
        page.keyboard.press(key)
    raise AssertionError(f"{selector} is out of reach")


def data_of(file):
    text = file.read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def table(file):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.reader(lines))


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_shown_command(page, folder, *more):
    with contextlib.chdir(folder):
        result = command(*shlex.split(page.inner_text("#command"))[1:], *more)
    assert result.exit_code == 0, result.output
    return result
