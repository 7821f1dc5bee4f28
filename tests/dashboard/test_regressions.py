import re
from pathlib import Path

import pytest

from tailgate_analysis.change import Comparison, StepChange
from tailgate_analysis.change.model import RootCause
from tailgate_dashboard.ui import Palette
from tailgate_dashboard.ui.bridge import bridge


@pytest.mark.slow
def test_from_a_finding_to_its_waterfalls_and_its_report(tab):
    tab.open("regressions")
    tab.shows("1 regression is open", "Release v2 broke chat's p95")
    tab.shows("ann_search", "+349 ms", "Root cause", "budget 300 ms", within=".bridge")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("button", name="Download report").click()
    assert "A request slowed by ann_search" in Path(download.value.path()).read_text("utf-8")
    tab.page.get_by_role("link", name="Waterfall →").last.click()
    tab.shows("Waterfall", "ann_search", "v2")


@pytest.mark.slow
def test_releases_are_chosen_and_ranges_typed(tab):
    tab.open("regressions", baseline="v2", candidate="v1", action="chat")
    tab.shows("chat's p95 got faster")
    tab.choose("Candidate", "v2")
    tab.shows("are the same requests")
    baseline = tab.page.get_by_role("combobox", name="Baseline")
    baseline.click()
    baseline.fill("2h..40m")
    tab.page.get_by_role("option", name="2h..40m").wait_for()
    baseline.press("Enter")
    tab.shows("chat's p95 broke its budget")
    assert "baseline=2h..40m" in tab.page.url


def test_forty_steps_fold_into_a_bridge_without_gaps():
    steps = [StepChange(f"tool{n}", 30 - n) for n in range(40)]
    change = sum(step.change_ms for step in steps)
    comparison = Comparison(
        action="agent",
        metric="duration",
        percentile=95,
        baseline_ms=1000,
        candidate_ms=1000 + change,
        change_ms=change,
        verdict="regression",
        target_ms=60_000,
        root_cause=RootCause("tool0", "slower"),
        steps=steps,
    )
    drawn = bridge(comparison, Palette(), ("Before", "After"))
    old, new = map(float, re.findall(r'class="level[^>]*width:([\d.]+)', drawn))
    bars = re.findall(r'class="rise" style="left:([\d.]+)%;width:([\d.]+)', drawn)
    ends = [old, *(float(left) + float(width) for left, width in bars)]
    assert [*(float(left) for left, _ in bars), new] == pytest.approx(ends, abs=0.01)
    assert len(bars) == 9
    assert "32 smaller steps" in drawn
    assert "is off the scale" in drawn
