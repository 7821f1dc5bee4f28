import pytest


@pytest.mark.slow
def test_a_ranked_lever_is_tried_and_joined_by_another(tab):
    tab.open("whatif", action="chat")
    tab.shows("Halve ann_search: that recovers most")
    tab.follow("Try")
    tab.shows("p95 would go from", "Every call of ann_search")
    tab.page.get_by_role("button", name="Predict").click()
    tab.shows("--scale ann_search=0.5 --scale", within=".command")

    tab.open("whatif", **{"action": "chat", "scale:ann_serch": "0.5"})
    tab.shows("did you mean 'ann_search'?", "Clear the levers")
