"""Takes the pictures of the dashboard's tour from the demo: `python -m docs.screenshots`."""

import tempfile
from pathlib import Path

from PIL import Image

from tests.dashboard.browser import chromium, opened
from tests.support.processes import serving

IMAGES = Path(__file__).parent / "images"


def save(tab, name, height):
    tab.page.set_viewport_size({"width": 1280, "height": height})
    tab.page.mouse.move(0, 0)
    tab.page.wait_for_timeout(1000)
    tab.page.screenshot(path=(path := IMAGES / f"{name}.png"))
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


with (
    tempfile.TemporaryDirectory() as folder,
    serving(folder, "--no-browser", command="demo") as demo,
    chromium() as browser,
    opened(browser, demo.url) as tab,
):
    tab.open()
    tab.shows("over budget")
    save(tab, "budgets", 808)
    tab.follow("A slow request")
    tab.shows("Waterfall")
    save(tab, "waterfall", 700)
    tab.go("regressions")
    save(tab, "regressions", 630)
    tab.go("action", action="chat")
    save(tab, "action", 1180)
    tab.page.emulate_media(color_scheme="dark")
    tab.open("profile", action="chat", of="slow")
    tab.shows("Python stacks")
    save(tab, "profile", 1000)
