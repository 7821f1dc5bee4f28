"""One action's budgets, and its steps against theirs."""

from typing import Any

import polars as pl

from tailgate_analysis.explain import Overrun
from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import WORST_FIRST, Status
from tailgate_dashboard.drawing import verdicts
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.groups import share_bar, show_share
from tailgate_dashboard.drawing.markup import Content, Html, join, muted, table, tag
from tailgate_dashboard.drawing.step_meanings import meaning

_TIMES = {"p50_ms": "p50", "p95_ms": "p95", "p99_ms": "p99", "mean_critical_ms": "Mean critical"}
_MOST_CHARGED_FIRST = 4


def own_budgets(statuses: list[Status]) -> Html:
    columns = {"Budget": "plain", "Verdict": "plain", verdicts.bar_title(statuses): "wide"}
    columns |= dict.fromkeys(("Observed", "95% interval", "Headroom", "Requests"), "number")
    rows = (
        [
            tag("b", status.budget.label),
            verdicts.budget_chip(status),
            _bar(status),
            verdicts.against_ceiling(status),
            muted("–" if status.observed is None else status.interval),
            verdicts.headroom_text(status),
            f"{status.requests:,}",
        ]
        for status in statuses
    )
    return table(columns, rows)


def ranked_steps(
    steps: pl.DataFrame, statuses: list[Status], over: Overrun | None = None
) -> list[str]:
    """Those in the overrun, those whose budgets do not hold, then the rest by critical time."""
    doubted = sorted(
        (status for status in statuses if status.verdict != "ok"),
        key=lambda status: WORST_FIRST.index(status.verdict),
    )
    charged = list(over.steps)[:_MOST_CHARGED_FIRST] if over else []
    by_time = steps.sort("mean_critical_ms", descending=True, maintain_order=True)["step"]
    return list(
        dict.fromkeys([*charged, *(status.budget.step or "" for status in doubted), *by_time])
    )


def step_budgets(
    names: list[str],
    steps: pl.DataFrame,
    statuses: list[Status],
    palette: Palette,
    over: Overrun | None = None,
) -> Html:
    """A row for each of `names`, and another for each of its further budgets."""
    columns = {"Step": "name"}
    if over:
        columns["Share of the overrun"] = "plain"
    if statuses:
        columns |= {"Verdict": "plain", "Against its ceiling": "wide"}
        columns |= {"Observed": "number", "Headroom": "number"}
    columns |= dict.fromkeys((*_TIMES.values(), "Ran in"), "number")
    measured = {row["step"]: row for row in steps.rows(named=True)}
    rows = []
    for name in names:
        row = measured.get(name, {})
        own = [status for status in statuses if status.budget.step == name]
        judged = [_judged(status) for status in own]
        unjudged: list[Content] = [muted("No budget"), None, None, None] if statuses else []
        first, *further = judged or [unjudged]
        lead: list[Content] = [[palette.label(name, row.get("estimate", False)), meaning(name)]]
        if over:
            ms = over.steps.get(name)
            lead.append(
                share_bar(ms / over.ms, palette[name], show_value(ms)) if ms else muted("–")
            )
        rows.append([*lead, *first, *_measured(row)])
        rows += [[*[None] * len(lead), *cells, *[None] * (len(_TIMES) + 1)] for cells in further]
    return tag("div.step-budgets", table(columns, rows))


def overrun_sentence(over: Overrun, palette: Palette) -> Html:
    step, ms = next(iter(over.steps.items()))
    verb = "is" if over.status.verdict == "breach" else "looks"
    return join(
        f"The {over.status.budget.label} {verb} ",
        tag(f"span.ink.{over.status.verdict}", show_value(over.ms)),
        " over its budget, and ",
        tag("b", palette.swatch(step), step),
        " accounts for ",
        tag("b", "all" if len(over.steps) == 1 else show_share(ms / over.ms)),
        " of that.",
    )


def _judged(status: Status) -> list[Content]:
    return [
        verdicts.verdict_chip(status.verdict),
        _bar(status),
        join(muted(status.budget.label, " "), verdicts.against_ceiling(status)),
        verdicts.headroom_text(status),
    ]


def _measured(row: dict[str, Any]) -> list[Content]:
    return [*(show_value(row.get(column)) for column in _TIMES), f"{row.get('requests', 0):,}"]


def _bar(status: Status) -> Html:
    remark = verdicts.remark(status)
    return join(verdicts.budget_bar(status), remark and tag("small", remark, title=remark))
