"""A real browser, and what must hold of every page in it."""

import re
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from servers import PATIENCE_S

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
MARKUP = '</script><img src=x onerror="document.title=`taken`">'
RAW_WORDS = re.compile(r"[a-z]_[a-z]|undefined|null|NaN|Infinity|\[object|\b1 (devices|motes|days)")


@contextmanager
def chromium(program):
    offline = "background-networking", "component-update", "sync", "quic"
    flags = [*(f"--disable-{feature}" for feature in offline), "--no-first-run"]
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def watched_tab(browser, home, **options):
    """A tab in which no script may fail, nothing may be injected, and nothing else be fetched."""
    tab = browser.new_page(**{"viewport": DESKTOP, "timezone_id": "Asia/Tokyo"} | options)
    faults, asked = [], []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    tab.on("request", lambda request: asked.append(request.url))
    yield tab
    assert not faults
    assert not tab.locator("img[onerror]").count()
    assert [url for url in asked if not url.startswith((home, "data:"))] == []
    tab.close()


def check_page(tab):
    """On a desktop in light colours, and on a phone in dark ones."""
    for size, colours in ((DESKTOP, "light"), (PHONE, "dark")):
        tab.set_viewport_size(size)
        tab.emulate_media(color_scheme=colours)
        violations = Axe().run(tab).response["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == []
        assert tab.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert not RAW_WORDS.search(tab.inner_text("body"))
    tab.set_viewport_size(DESKTOP)
