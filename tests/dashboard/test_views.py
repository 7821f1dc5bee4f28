"""The URL holds the whole view, and what is being typed or read is not lost."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import PAGES, opened
from tests.server.callers import bearer, send
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import environment, eventually, serving

pytestmark = pytest.mark.slow


def parameters(tab):
    return dict(parse_qsl(urlsplit(tab.page.evaluate("location.href")).query))


def test_a_zoom_keeps_the_action_and_zooming_out_the_window(tab):
    tab.open(last="all")
    tab.shows("over budget")
    tab.follow("Action")
    tab.shows("Over time")
    assert eventually(lambda: parameters(tab).get("action")) == "chat"
    chart = tab.page.locator("[data-testid=stVegaLiteChart] svg").last
    chart.scroll_into_view_if_needed()
    expect(chart.get_by_text(re.compile(r"^\d\d:\d\d$")).first).to_be_visible()
    box = chart.bounding_box()
    for share, press in ((0.4, tab.page.mouse.down), (0.6, tab.page.mouse.up)):
        tab.page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=5)
        press()
    tab.shows("Zoom out")
    assert parameters(tab)["action"] == "chat"
    expect(tab.page.get_by_text("This data is old")).to_have_count(0)
    tab.follow("Zoom out")
    tab.shows("all data", "400 requests", "This data is old")
    assert parameters(tab) == {"last": "all", "action": "chat"}
    for _ in range(3):
        tab.page.go_back()
    tab.shows("1 of 2 actions is over budget")


def test_a_filter_can_be_cleared_anywhere_and_its_errors_are_its_own(tab):
    tab.open("", where="duration_ms > 99999")
    tab.shows("No request matches the filters")
    expect(tab.page.get_by_text("Send it traces")).to_have_count(0)
    for page in PAGES[1:]:
        tab.go(page, where="duration_ms > 1")
        tab.shows("Clear the filter")
    tab.follow("Clear the filter")
    expect(tab.page.get_by_text("Clear the filter")).to_have_count(0)
    tab.go("", where="duration_ms >")
    tab.shows("The filter is no condition on requests", "syntax error at its end")


def test_no_kind_of_subquery_in_a_link_runs_without_a_click(tab):
    for where in ("'spans' IN (SHOW TABLES)", "1 IN (DESC spans)"):
        tab.open("requests", where=where)
        tab.shows("This link filters with SQL of its own")


def test_the_first_screen_sorts(tab):
    tab.open()
    tab.page.locator(".board-row.head").get_by_role("link", name="Requests").click()
    expect(tab.page.locator(".board .action a").first).to_have_text("search")
    tab.follow("Observed")
    expect(tab.page.locator(".board .action a").first).to_have_text("agent")


def test_what_if_predicts_what_was_just_typed_for_the_running_release(tab):
    tab.open("whatif")
    tab.shows("only release v2")
    tab.choose("Step", "ann_search")
    tab.page.get_by_role("textbox", name="Times as long").fill("2x")
    tab.page.get_by_role("button", name="Predict").click()
    tab.shows("Slow ann_search down, to 2 times as long", "--release v2 --scale ann_search=2")
    tab.follow("Hedging")
    tab.shows("Send twice")
    tab.follow("Levers")
    tab.shows("--scale ann_search=2")


def test_a_typo_leaves_the_controls(tab):
    tab.open("frontier", action="chat", by="release", budget="fast")
    tab.shows("Use the defaults")
    budget = tab.page.get_by_role("textbox", name="Budget at p95")
    budget.fill("400ms")
    budget.press("Enter")
    tab.shows("Choose v1")
    tab.go("profile", trace="no such")
    tab.shows("No span is stored")
    expect(tab.page.get_by_role("textbox", name="Trace id")).to_be_visible()


def test_nothing_runs_off_a_phone(tab):
    tab.page.set_viewport_size({"width": 390, "height": 800})
    tab.open("action", action="chat")
    tab.shows("Over time")
    for page in ("", "regressions", "action"):
        tab.go(page)
        for link in tab.page.locator("nav a").all():
            expect(link).to_be_in_viewport(ratio=1)
        main = tab.page.locator("[data-testid=stMain]")
        assert main.evaluate("main => main.scrollWidth <= main.clientWidth"), page


def test_a_refresh_keeps_what_is_open_and_an_ended_sign_in_shows_the_form(browser, tmp_path):
    token = "viewer-0123456789abcdef"
    (access := tmp_path / "access.toml").write_text(
        f'tokens.a = {{role = "viewer", token = "{token}"}}'
    )
    (tmp_path / "budgets.toml").write_text('actions.ask = { p90 = "1s", p95 = "1s", p99 = "1s" }')
    sender = bearer(ingest := "ingest-0123456789abcdef")
    variables = environment(TAILGATE_INGEST_TOKEN=ingest)
    with (
        serving(tmp_path, "--access", access, env=variables) as server,
        opened(browser, server.url) as tab,
    ):
        failed = otlp_spans([5])
        stack = {"key": "exception.stacktrace", "value": {"stringValue": "Traceback:\n  f()\nOops"}}
        failed[1]["events"] = [{"name": "exception", "attributes": [stack]}]
        send(server, as_json(failed), sender | {"content-type": "application/json"})
        tab.open()
        tab.page.get_by_label("Token").fill(token)
        tab.page.get_by_role("button", name="Sign in").click()
        tab.page.get_by_text("2 more notes").click()
        send(server, headers=sender)
        tab.shows("· 2 requests")
        expect(tab.page.locator("details.notes")).to_have_attribute("open", "")
        tab.go("requests", trace=failed[0]["traceId"])
        assert tab.page.text_content(".waterfall pre") == "Traceback:\n  f()\nOops"
        tab.go("setup")
        access.write_text("# nobody")
        expect(tab.page.get_by_label("Token")).to_be_visible()
