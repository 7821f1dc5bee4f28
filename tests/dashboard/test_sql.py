from playwright.sync_api import expect

HELD = "has not run"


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
