import pytest

CHART = "[data-testid=stVegaLiteChart]"


@pytest.mark.slow
def test_a_typed_budget_changes_the_choice_and_a_point_leads_to_its_requests(tab):
    tab.open("frontier", action="chat", by="release", budget="1ms")
    tab.shows("No variant meets", "The fastest, v1")
    budget = tab.page.get_by_role("textbox", name="Budget at p95")
    budget.fill("400ms")
    budget.press("Enter")
    tab.shows("Choose v1", "over the budget of 400 ms", "20% headroom 320 ms")
    tab.page.locator(f"{CHART} .mark-symbol.role-mark path").first.click()
    tab.shows("1 to 50 of 200 requests")
