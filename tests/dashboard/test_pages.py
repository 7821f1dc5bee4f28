import csv
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from playwright.sync_api import expect

from tailgate_analysis.text import show_value
from tests.dashboard.browser import opened
from tests.dashboard.stores import HOSTILE
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import environment, eventually, serving

APPLICATION = """
import time, tailgate

@tailgate.step("lookup")
def lookup():
    time.sleep(0.03)

@tailgate.action("checkout")
def checkout():
    lookup()

checkout()
assert tailgate.flush(30)
"""


@pytest.mark.slow
def test_from_an_empty_store_to_a_decorated_functions_number(browser, tmp_path):
    with serving(tmp_path) as server, opened(browser, server.url) as tab:
        tab.open()
        tab.shows("No requests to show", server.otlp_http_url)

        env = environment(OTEL_EXPORTER_OTLP_ENDPOINT=server.otlp_http_url)
        subprocess.run([sys.executable, "-c", APPLICATION], env=env, check=True, timeout=60)
        tab.shows("checkout", "lookup", "tailgate init")  # without a reload
        ((duration,),) = server.sql("SELECT duration_ms FROM requests")
        assert duration >= 30
        tab.shows(show_value(duration), within=".board")

        tab.follow("Try a proposal")
        with tab.page.expect_download() as download:
            tab.page.get_by_role("button", name="Download", exact=True).click()
        download.value.save_as(tmp_path / "budgets.toml")
        tab.follow("Action")
        tab.shows("Unclear", "would settle it", "With so few requests", "Over time")
        (tmp_path / "budgets.toml").write_text("[actions.checkout]\np95 = 12\n")
        tab.follow("Requests")
        tab.shows("1 to 1 of 1 request", "The last good budgets", "has no unit")
        tab.page.locator("tbody a").first.click()
        tab.shows("2 spans", show_value(duration))
        tab.follow("SQL")
        tab.shows("1 row in")
        assert "Traceback" not in server.log


@pytest.mark.slow
def test_ingest_goes_on_while_two_dashboards_and_a_command_read(browser, tmp_path):
    def send_until_read():
        sent = 0
        while not all_read.wait(0.5):
            send(otlp_spans([10] * 5))
            sent += 5
        return sent

    def send(spans):
        url, json = f"{server.otlp_http_url}/v1/traces", {"content-type": "application/json"}
        httpx.post(url, content=as_json(spans), headers=json, timeout=60).raise_for_status()

    all_read = Event()
    with (
        serving(tmp_path) as server,
        opened(browser, server.url) as first,
        opened(browser, server.url) as second,
        ThreadPoolExecutor(1) as pool,
    ):
        sending = pool.submit(send_until_read)
        try:
            for tab in (first, second):
                tab.open()
                tab.shows("auth")
            assert server.json("report")["requests"] > 0
            send(otlp_spans([20], action="checkout"))
            for tab in (first, second):
                tab.open()
                tab.shows("checkout")
        finally:
            all_read.set()
        stored = [(sending.result() + 1,)]
        eventually(lambda: server.sql("SELECT count(*) FROM requests") == stored)
        assert "Traceback" not in server.log


@pytest.mark.slow
def test_the_culprits_waterfall_is_two_clicks_from_the_first_screen(tab):
    tab.open()
    tab.shows("1 of 2 actions is over budget")
    tab.shows("chat", "452 ms of 300 ms", "ann_search p95 402 ms", within=".board-row:not(.head)")
    expect(tab.page.get_by_text("Deploy")).to_have_count(0)
    tab.follow("chat")
    tab.follow("A p95 request →")
    tab.shows("▲ 402 ms of 100 ms", within=".waterfall")

    first = tab.page.url
    trace = re.search("trace=(\\w+)", first)[1]
    tab.follow("Next →")
    expect(tab.page.get_by_text(trace)).to_have_count(0)
    tab.page.go_back()
    tab.shows(trace)
    assert tab.page.url == first


@pytest.mark.slow
def test_the_selection_lives_in_the_url(tab):
    tab.open("action", action="chat")
    tab.shows("400 requests", "v2", "p95 budget 300 ms")
    chart = tab.page.locator("[data-testid=stVegaLiteChart]")
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 200)
    tab.page.mouse.down()
    tab.page.mouse.move(box["x"] + box["width"] - 5, box["y"] + 200)
    tab.page.mouse.up()
    tab.shows("200 requests", "Zoom out")
    tab.follow("Zoom out")
    tab.shows("400 requests")

    tab.choose("Release", "v1")
    tab.shows("release v1 · 200 requests")
    tab.follow("Budgets")
    tab.shows("search", "No data", within=".board")
    tab.page.reload()
    tab.shows("release v1 · 200 requests")

    tab.open("requests", where="length(action) = 4")
    tab.shows("SQL of its own")
    tab.page.get_by_role("button", name="Apply it").click()
    tab.shows("1 to 50 of 400 requests")

    tab.open("requests", where="nonsense >")
    tab.shows("The filter is no condition")
    tab.follow("Clear the selection")
    tab.shows("1 to 50 of 907 requests")
    tab.choose("Action", "chat")
    tab.shows("1 to 50 of 400 requests")
    tab.follow("Next →")
    tab.shows("51 to 100 of 400 requests")


@pytest.mark.slow
def test_hostile_names_stay_text(tab):
    def stays_text(*others, within="[data-testid=stMain]"):
        tab.shows(*others, HOSTILE, within=within)
        assert tab.page.locator("[data-testid=stMain] img").count() == 0

    tab.open()
    stays_text()
    tab.follow(HOSTILE)
    stays_text("Over time", "2 requests")
    tab.shows(HOSTILE[:12], within="[data-testid=stVegaLiteChart]")
    tab.follow("Requests")
    stays_text("1 to 2 of 2 requests")
    tab.page.locator("tbody a").first.click()
    stays_text("2 spans")
    tab.page.locator("details.span").nth(1).click()
    stays_text("error", within="details[open] dl")

    tab.follow("SQL")
    tab.shows("5 rows in")
    query = tab.page.get_by_role("textbox", name="Query")
    query.fill("SELECT action AS \"a.b['c']\", -1 AS n FROM requests WHERE action LIKE '=%'")
    tab.page.get_by_role("button", name="Run").click()
    tab.shows("2 rows in")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("button", name="Download CSV").click()
    saved = download.value.path().read_text("utf-8-sig").splitlines()
    assert list(csv.reader(saved))[1] == [f"'{HOSTILE}", "-1"]
    tab.page.get_by_text("Chart", exact=True).click()
    tab.shows("a.b['c']", "=<img", within="[data-testid=stVegaLiteChart]")
    query.fill("DROP VIEW requests")
    tab.page.get_by_role("button", name="Run").click()
    tab.shows("read-only")


@pytest.mark.slow
def test_forty_steps_fold_and_a_thousand_spans_are_all_drawn(tab):
    tab.open("action", action="agent")
    tab.shows("31 smaller steps", "Show all 41 steps")
    tab.follow("A p50 request →")
    tab.shows("1,000 spans", "A budget limits a percentile")
    expect(tab.page.locator("details.span")).to_have_count(1000)
    tab.page.locator("details.span").last.click()
    tab.shows("tool38", "998 ms", within="details[open] dl")
