import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import PAGES, VIEWS, opened
from tests.dashboard.stores import HOSTILE
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import eventually, serving


def walk(tab, **parameters):
    """The text of every page and view."""
    tab.open("sql", live="off")
    tab.shows("Tailgate")
    texts = {}
    for path in (*PAGES, *VIEWS):
        tab.go(path, live="off", **parameters)
        main = tab.page.locator("[data-testid=stMain]")
        assert main.locator("h1").count() == 1, path
        assert main.locator("img, .notice.error").count() == 0, main.inner_text()
        texts[path] = main.inner_text()
    expect(tab.page.get_by_text("Deploy", exact=True)).to_have_count(0)
    return texts


@pytest.mark.slow
def test_on_an_empty_store_and_then_on_one_request(browser, tmp_path):
    with serving(tmp_path) as server, opened(browser, server.url) as tab:
        assert "No requests to show" in walk(tab)[""]
        sent = tab.page.request.post(
            f"{server.otlp_http_url}/v1/traces",
            data=as_json(otlp_spans([20], action="checkout")),
            headers={"content-type": "application/json"},
        )
        assert sent.ok
        eventually(lambda: server.sql("FROM requests"))
        texts = walk(tab, last="all")
        assert all("checkout" in texts[path] for path in ("", "action", "profile", "requests"))
        assert "Traceback" not in server.log


def test_on_hostile_names(tab):
    texts = walk(tab, action=HOSTILE)
    assert all(HOSTILE in texts[path] for path in ("", "action", "profile", "requests"))
