import pytest
from playwright.sync_api import expect

from tailgate_analysis.text import spreadsheet_csv
from tailgate_dashboard.pages.sql import result_table

HELD = "has not run"


@pytest.mark.slow
def test_a_query_from_outside_waits_for_run_and_the_dashboards_own_do_not(tab):
    page = tab.page
    tab.open("setup", view="health")
    tab.follow("Query it")
    tab.shows("1 row in", "refused_because")

    tab.open("sql", q="SELECT trace_id, 6 * 7000 AS n FROM requests LIMIT 150")
    tab.shows(HELD)
    page.evaluate("location.hash = 'again'")  # all that an opener can do without a new session
    tab.follow("The slowest requests")
    tab.shows("20 rows in")
    tab.follow("Setup")
    tab.shows("What to paste")
    page.evaluate("history.go(-2)")
    tab.shows(HELD)
    expect(page.get_by_text("42000")).to_have_count(0)

    page.get_by_role("button", name="Run").click()
    tab.shows("150 rows in", "42000")
    tab.follow("Next →")
    tab.shows("Rows 101 to 150")
    page.locator(".result tbody a").first.click()
    tab.shows("ms", within=".waterfall")


def test_every_kind_of_value_is_shown_and_downloaded(read):
    result = read().sql("""
        SELECT '<b>', [1], {a: now()}, 'x'::BLOB, INTERVAL 1 DAY, 'nan'::DOUBLE, 1.5, map {1: 2},
            NULL, '1:2:3'::TIME
    """)
    shown = result_table(result, str)
    assert shown.count("<td") == 10 and "&lt;b&gt;" in shown
    assert b"01:02:03" in spreadsheet_csv(result)
    assert "<td" in result_table(read().sql("SELECT 'infinity'::TIMESTAMPTZ"), str)


@pytest.mark.slow
def test_the_console_stops_fetching_at_its_limit(tab):
    tab.open("sql", q="SELECT repeat('x', 9000) FROM range(9000)")
    tab.page.get_by_role("button", name="Run").first.click()
    tab.shows("larger than 32 MiB")
