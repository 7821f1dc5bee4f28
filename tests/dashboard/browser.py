"""A real Chromium tab that fails its test on a script error or a request to another host."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
PAGES = (
    "",
    "action",
    "profile",
    "regressions",
    "requests",
    "whatif",
    "load",
    "frontier",
    "sql",
    "setup",
)
VIEWS = (
    *(f"action?tab={tab}" for tab in ("distribution", "model", "agent", "load", "budget", "split")),
    *(f"setup?view={view}" for view in ("doctor", "health", "budgets")),
    "whatif?view=hedging",
)
_GO = """async ([href, patience]) => {
  const app = document.querySelector("[data-test-script-state]");
  const frame = () => new Promise(requestAnimationFrame);
  const isDrawn = () => app.dataset.testScriptState === "notRunning"
    && document.querySelector("nav")?.dataset.drawn !== before
    && !document.querySelector("[data-testid=stSkeleton]")
    && [...document.querySelectorAll("[data-testid=stVegaLiteChart]")]
      .every((chart) => chart.querySelector("svg, canvas"));
  const before = document.querySelector("nav").dataset.drawn, began = performance.now();
  history.pushState({}, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
  while (!isDrawn()) {
    if (performance.now() - began > patience) throw new Error(`${href} was not drawn`);
    await frame();
  }
  await frame();
  return (performance.now() - began) / 1000;
}"""

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def _address(path, parameters):
    return f"{path}{'&' if '?' in path else '?'}{urlencode(parameters)}"


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url.rstrip("/")

    def open(self, path="", **parameters):
        self.page.goto(f"{self.url}/{_address(path, parameters)}")

    def go(self, path, **parameters):
        """As the page's own links do. Returns the seconds until the page and its charts show."""
        return self.page.evaluate(_GO, [f"./{_address(path, parameters)}", PATIENCE_MS])

    def follow(self, words):
        self.page.get_by_role("link", name=words, exact=True).first.click()

    def choose(self, label, option):
        self.page.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def shows(self, *texts, within="[data-testid=stMain]"):
        for text in texts:
            expect(self.page.locator(within).first).to_contain_text(text)
        self.page.wait_for_selector("[data-test-script-state=notRunning]")
        expect(self.page.get_by_text("could not be drawn")).to_have_count(0)


@contextmanager
def opened(browser, url):
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []

    def check_host(request):
        if urlsplit(request.url).netloc not in ("", urlsplit(url).netloc):
            faults.append(request.url)

    page.on("request", check_host)
    page.on("websocket", check_host)
    page.on("pageerror", faults.append)
    try:
        yield Tab(page, url)
    finally:
        context.close()
    assert faults == []
