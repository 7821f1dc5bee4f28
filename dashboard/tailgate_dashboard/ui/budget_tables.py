"""One action's budgets, and its steps against theirs."""

from dataclasses import replace

import polars as pl

from tailgate_analysis.explain import Overrun
from tailgate_analysis.text import ScaledCount, show_value
from tailgate_analysis.verdicts import WORST_FIRST, Status
from tailgate_dashboard.markup import Content, Html, join, muted, tag
from tailgate_dashboard.ui.bars import share_bar
from tailgate_dashboard.ui.blocks import show_share
from tailgate_dashboard.ui.steps import Palette, meaning
from tailgate_dashboard.ui.tables import Cell, Cells, table
from tailgate_dashboard.ui.verdicts import (
    against_ceiling,
    bar_title,
    budget_bar,
    budget_chip,
    headroom_text,
    remark,
    verdict_chip,
)

_TIMES = {"p50_ms": "p50", "p95_ms": "p95", "p99_ms": "p99", "mean_critical_ms": "Mean critical"}
_MOST_CHARGED_FIRST = 4
_NO_BUDGET = {"Verdict": Cell("plain", muted("No budget"))}
_BUDGET_FIGURES = ("Against its ceiling", "Observed", "Headroom")


def own_budgets(statuses: list[Status]) -> Html:
    return table(
        {
            "Budget": Cell("plain.label", tag("b", status.budget.label)),
            "Verdict": Cell("plain", budget_chip(status)),
            bar_title(statuses): _bar(status),
            "Observed": against_ceiling(status),
            "95% interval": muted("–" if status.observed is None else status.interval),
            "Headroom": headroom_text(status),
            "Requests": f"{status.requests:,}",
        }
        for status in statuses
    )


def ranked_steps(
    steps: pl.DataFrame, statuses: list[Status], over: Overrun | None = None
) -> list[str]:
    """Those in the overrun, those whose budgets do not hold, then the rest by critical time."""
    failing = sorted(
        (status for status in statuses if status.verdict != "ok"),
        key=lambda status: WORST_FIRST.index(status.verdict),
    )
    charged = list(over.steps)[:_MOST_CHARGED_FIRST] if over else []
    by_time = steps.sort(-pl.col("mean_critical_ms").fill_null(0), maintain_order=True)["step"]
    return list(
        dict.fromkeys([*charged, *(status.budget.step or "" for status in failing), *by_time])
    )


def step_budgets(
    names: list[str],
    steps: pl.DataFrame,
    statuses: list[Status],
    palette: Palette,
    over: Overrun | None = None,
) -> Html:
    """A row for each of `names`, and another for each of its further budgets."""
    measured = {row["step"]: row for row in steps.rows(named=True)}
    rows: list[Cells] = []
    for name in names:
        row = measured.get(name, {})
        label = [palette.label(name, row.get("estimate", False)), meaning(name)]
        cells: dict[str, Cell | Content] = {"Step": Cell("name", label)}
        if over:
            ms = over.steps.get(name)
            share = share_bar(ms / over.ms, palette[name], show_value(ms)) if ms else muted("–")
            cells["Share of the overrun"] = Cell("plain", share)
        own = [status for status in statuses if status.budget.step == name]
        judged = [_step_budget(status) for status in own if not status.budget.segment]
        if statuses:
            cells |= judged[0] if judged else _NO_BUDGET | dict.fromkeys(_BUDGET_FIGURES)
        cells |= {title: show_value(row.get(column)) for column, title in _TIMES.items()}
        ran = ScaledCount(row["requests"]) if row.get("sampled") else row.get("requests", 0)
        rows += [cells | {"Ran in": f"{ran:,}"}, *judged[1:]]
        for status in own:
            if segment := status.budget.segment:
                part = Cell("name", muted(f"in {segment}", title=segment))
                rows.append({"Step": part, **_step_budget(status)})
    return tag("div.step-budgets", table(rows))


def _step_budget(status: Status) -> Cells:
    return {
        "Verdict": Cell("plain", verdict_chip(status.verdict)),
        "Against its ceiling": _bar(status),
        "Observed": [
            muted(replace(status.budget, segment=None).label, " "),
            against_ceiling(status),
        ],
        "Headroom": headroom_text(status),
    }


def overrun_sentence(over: Overrun, palette: Palette) -> Html:
    step, ms = next(iter(over.steps.items()))
    verb = "is" if over.status.verdict == "breach" else "seems"
    return join(
        f"The {over.status.budget.label} {verb} ",
        tag(f"span.ink.{over.status.verdict}", show_value(over.ms)),
        " over its budget, and ",
        palette.bold(step),
        " accounts for ",
        tag("b", "all" if len(over.steps) == 1 else show_share(ms / over.ms)),
        " of that.",
    )


def _bar(status: Status) -> Cell:
    words = remark(status)
    return Cell("wide", [budget_bar(status), words and tag("small", words, title=words)])
