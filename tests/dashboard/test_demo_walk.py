from playwright.sync_api import expect

from tests.dashboard.browser import opened
from tests.support.processes import serving


def test_from_the_demos_first_screen_to_the_culprits_waterfall(browser, tmp_path):
    with (
        serving(tmp_path, "--no-browser", command="demo") as demo,
        opened(browser, demo.url) as tab,
    ):
        tab.open(live="off")
        tab.shows("1 of 7 actions is over budget", "simulated data")
        tab.shows("Release v1.5.0 broke chat's p95", "ann_search", "slower", within=".finding")
        tab.follow("See why →")
        tab.shows("ann_search", within=".bridge")
        tab.page.locator("a[href*='trace=']").last.click()
        tab.shows("v1.5.0", "simulated data")
        culprit = tab.page.locator(".waterfall details.span").filter(has_text="▲")
        expect(culprit.filter(has_text="ann_search")).to_contain_text("of 120 ms")
        assert "Traceback" not in demo.log
