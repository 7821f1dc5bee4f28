import json

import pytest


@pytest.mark.slow
def test_a_profile_zooms_compares_and_downloads(tab):
    tab.open("profile", action="chat", of="slow")
    tab.shows("The 200 requests over the p95 budget of 300 ms took 451 ms", "None were sampled")
    tab.follow("ann_search 401 ms")
    tab.shows("← chat", within=".crumbs")
    tab.page.reload()
    tab.shows("ann_search", within=".crumbs")

    tab.follow("Compare the last two")
    tab.shows("▲ ann_search+350 ms", within=".flame")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("button", name="Download for speedscope").click()
    profiles = json.loads(download.value.path().read_text())["profiles"]
    assert [round(sum(profile["weights"])) for profile in profiles] == [102, 452]


@pytest.mark.slow
def test_a_request_of_a_thousand_spans_leads_to_its_profile(tab):
    tab.open("requests", over="900ms", under="1s")
    tab.shows("1 to 1 of 1 request that took at least 900 ms and at most 1 s")
    tab.page.locator(".sheet a").first.click()
    tab.shows("1,000 spans")
    tab.follow("Its profile")
    tab.shows("This request took 1 s.", "Show 41 paths")
