import subprocess
import sys
from contextlib import closing

import pytest

from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store
from tests.dashboard.browser import opened
from tests.dashboard.stores import HOSTILE
from tests.support.spans import span, traffic

NAME = f"</title></style></svg><script>alert(1)</script>{HOSTILE}"


def write(folder, *tables):
    with closing(Store.open(folder / "tailgate.duckdb")) as store:
        for spans in tables:
            Writer(store).write(spans)


def regress(folder, action, step, release):
    def requests(ms):
        prompt = {"prompt": "a secret"}
        inner = (span(step, 0, ms + n % 9, attributes=prompt) for n in range(150))
        return [span(action, 0, ms + 20 + n % 9, each) for n, each in enumerate(inner)]

    old = traffic(requests(50), hours_ago=0.8, release="v1")
    write(folder, old, traffic(requests(400), release=release))


@pytest.mark.slow
def test_hostile_names_stay_text_in_a_file_that_asks_for_nothing(browser, cli, tmp_path):
    regress(tmp_path, NAME, f"{NAME}!", f"{NAME}?")
    assert cli("report", "--format", "html", "-o", "report.html").code == 0
    report = tmp_path / "report.html"
    assert "a secret" not in report.read_text("utf-8")
    with opened(browser, report.as_uri()) as tab:
        page, asked, complaints = tab.page, [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", complaints.append)
        page.goto(report.as_uri())
        assert (asked, complaints) == ([report.as_uri()], [])
        assert page.locator("script, img, link, iframe, [href]:not([href^='#'])").count() == 0
        assert f"Release {NAME}? slowed {NAME}'s p95" in page.inner_text(".finding")
        assert f"{NAME}!" in page.inner_text(".bridge")
        assert f"{NAME}!" in page.inner_text(".waterfall")
        assert f"{NAME}?" in page.text_content(".over-time svg")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")

        def ink(**media):
            page.emulate_media(**media)
            return page.evaluate("getComputedStyle(document.querySelector('h1')).color")

        assert ink(color_scheme="light") != ink(color_scheme="dark")
        assert ink(media="print", color_scheme="dark") == ink(media="screen", color_scheme="light")


@pytest.mark.slow
def test_every_format_opens_with_the_conclusion_and_the_regression(cli, tmp_path):
    regress(tmp_path, "chat", "rerank", "v2")
    (tmp_path / "budgets.toml").write_text('[actions.chat]\np95 = "1s"\n[actions.b]\np95 = "1s"')
    for format in ("table", "markdown"):
        first, second, *_ = filter(None, cli("report", "--format", format).out.splitlines())
        assert first.strip("*") == "1 of 2 actions has no data"
        assert second.startswith("Release v2 slowed chat's p95")
    alone = cli("report", "--format", "html", "--action", "chat").out
    assert "<h1>Every action is within budget</h1>" in alone


@pytest.mark.slow
def test_an_empty_store_and_a_single_request_have_reports(cli, tmp_path):
    write(tmp_path)
    assert "<h1>No requests to show</h1>" in cli("report", "--format", "html").out
    write(tmp_path, traffic([span("chat", 0, 0)]))
    assert "Too few requests to tell" in cli("report", "--format", "html").out


def test_the_report_needs_no_streamlit():
    check = "import sys, tailgate_dashboard.report.document; assert 'streamlit' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True, timeout=120)
