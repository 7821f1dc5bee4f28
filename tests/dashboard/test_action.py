import pytest
from playwright.sync_api import expect

from tests.dashboard.stores import HOSTILE

CHART = "[data-testid=stVegaLiteChart]"


@pytest.mark.slow
def test_a_point_a_cell_and_a_row_lead_to_their_requests(tab):
    tab.open("action", action="chat")
    tab.shows("Release v2 broke", "ann_search accounts for all of that", "in no step", "onset")
    tab.page.locator(f"{CHART} .mark-symbol.role-mark path").last.click()
    tab.shows("1 to ")
    assert "/requests?" in tab.page.url and "since=" in tab.page.url
    tab.page.go_back()

    tab.follow("Distribution")
    tab.shows("50% of 400 requests take over 300 ms", "Heat map")
    tab.page.locator(f"{CHART} path[aria-label$=' UTC']").first.click()
    tab.shows("1 to ")
    assert "where=duration_ms" in tab.page.url
    tab.page.go_back()
    tab.shows("Heat map")
    tab.follow("Query")
    tab.shows(" rows in")
    tab.page.go_back()

    tab.follow("Split")
    tab.shows("have release = v2", "452 ms for release = v2")
    tab.follow("200 →")
    tab.shows("1 to 50 of 200 requests")


@pytest.mark.slow
def test_views_without_data_say_what_to_add_and_names_stay_text(tab):
    tab.open("action", action=HOSTILE, tab="split", by=HOSTILE)
    tab.shows(f"The only group is {HOSTILE} = {HOSTILE}, so")
    expect(tab.page.locator("[data-testid=stMain] img")).to_have_count(0)
    tab.follow("Model and caches")
    tab.shows("tailgate.llm()", "cache.hit")
    tab.follow("Load and cold starts")
    tab.shows("tailgate.queued(...)", "faas.coldstart")
    tab.follow("Distribution")
    tab.shows("Half of 2 requests take up to 50 ms")
    tab.follow("Split")
    tab.follow("2 →")
    tab.shows("1 to 2 of 2 requests")


@pytest.mark.slow
def test_a_bar_has_a_tooltip_and_a_link_and_the_heat_map_zooms(tab):
    tab.open("action", action="chat", tab="distribution", live="off")
    bar = tab.page.locator(f"{CHART} path[aria-label*=' requests of ']").first
    bar.hover()
    expect(tab.page.locator("#vg-tooltip-element")).to_have_text(bar.get_attribute("aria-label"))
    bar.click()
    tab.shows("1 to ")
    assert "where=duration_ms" in tab.page.url
    tab.page.go_back()

    heat_map = tab.page.locator(CHART).nth(1)
    expect(heat_map).to_contain_text("Time (UTC)")
    heat_map.scroll_into_view_if_needed()
    box = heat_map.bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 200)
    tab.page.mouse.down()
    tab.page.mouse.move(box["x"] + box["width"] - 5, box["y"] + 200)
    tab.page.mouse.up()
    tab.shows("100% of 200 requests", "Zoom out")
