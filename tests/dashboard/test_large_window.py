import pytest
from playwright.sync_api import expect

from benchmarks import stores
from tests.dashboard.browser import opened
from tests.dashboard.test_every_page import walk
from tests.support.processes import serving


@pytest.mark.slow
def test_verdicts_come_first_and_regressions_follow_by_themselves(browser, tmp_path):
    with serving(stores.week(tmp_path, 120_000)) as server, opened(browser, server.url) as tab:
        tab.open("", live="off")
        tab.shows("come from rollups", "120,000 requests")
        tab.shows("Release v2", "ann_search", within=".findings")
        expect(tab.page.get_by_text("Looking for regressions")).to_have_count(0)
        assert "120,000" in walk(tab, last="40d")["action"]
        assert "Traceback" not in server.log
