from pytest import approx

from tailgate_analysis.profiles import Frame
from tailgate_analysis.profiles.frames import Label
from tailgate_dashboard.ui.flame_layout import MOST_LEVELS, flame_boxes


def test_narrow_paths_share_a_box_for_each_step():
    root = Frame(Label("chat", "other"))
    for n in range(1000):
        root.enter(Label(f"call {n}", "ab"[n % 2])).own_ms = 1
    _, first, second = flame_boxes(root)
    assert (first.summary, second.step) == ("500 narrow paths of a", "b")
    assert second.start_ms == second.ms == approx(500)


def test_a_deep_stack_shows_its_leaf_and_opens_on_zooming():
    leaf = root = Frame(Label("rerank", "rerank"))
    for n in range(60):
        leaf = leaf.enter(Label(f"f{n}", "rerank"))
    leaf.own_ms = 5
    _, skipped, *last = flame_boxes(root)
    assert skipped.summary == "56 calls in between" and last[-1].frames == [leaf]
    *opened, deeper = flame_boxes(skipped.leads_to)
    assert [box.frames[0].label.name for box in opened] == [f"f{n}" for n in range(MOST_LEVELS)]
    assert deeper.summary == "deeper calls"
