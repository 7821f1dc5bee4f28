import pytest
from playwright.sync_api import expect

from tests.dashboard.stores import HOSTILE


@pytest.mark.slow
def test_an_agents_turns_lead_to_a_repeated_call_and_on_to_its_session(tab):
    tab.open("action", action="search")
    tab.shows("Model and caches")
    expect(tab.page.get_by_role("link", name="Turns and tools")).to_have_count(0)
    tab.go("action", action="support")
    tab.follow("Turns and tools")
    tab.shows(
        "60 ms with 1 turn, 160 ms with 2 turns, 260 ms with 3 turns",
        "500 tokens in turn 1, and 1,500 tokens in turn 3",
        "search takes the most time: 40 ms a request",
        "25% of requests repeat a call, and spend 40 ms",
    )
    tab.follow("Those requests →")
    tab.shows("1 to 1 of 1 request")
    tab.page.locator("tbody a").first.click()
    tab.follow("Its session")
    tab.shows(f"Session {HOSTILE}", "1 to 4 of 4 requests")
    expect(tab.page.locator("tbody td > b")).to_have_text(["60 ms", "160 ms", "160 ms", "260 ms"])
