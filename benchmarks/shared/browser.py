"""A page in a new Chromium, for the benchmarks and the tests."""

import contextlib
import shutil
from collections.abc import Iterator

_FLAGS = ["--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def page(width: int = 1280, height: int = 800, **options: object) -> Iterator:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        context = browser.new_context(viewport={"width": width, "height": height}, **options)
        yield context.new_page()
