"""One action: its verdicts, where its time goes, and how that has changed."""

from datetime import UTC, datetime, timedelta

import streamlit as st

from tailgate_analysis.request_lists import example_near
from tailgate_analysis.series import over_time, release_starts
from tailgate_analysis.standings import Standing, standing, standings
from tailgate_analysis.traffic import HEADLINE_PERCENTILES
from tailgate_analysis.wording import nearest_name, show_value
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.breakdown import stacked_breakdown
from tailgate_dashboard.drawing.budget_tables import own_budgets, ranked_steps, step_budgets
from tailgate_dashboard.drawing.markup import Html, figures, heading, link, notice, tag
from tailgate_dashboard.drawing.verdicts import BAR_KEY, standing_chip
from tailgate_dashboard.visit import Visit, draw, draw_title

_METRICS = {"duration": "Whole request", "ttft": "To the first token"}
_SHARES = {
    "error": "Errors",
    "cancelled": "Cancelled",
    "cold": "Cold",
    "abandon": "Would have left",
}
_STEPS_AT_FIRST = 12
_FEWEST_FOR_TAILS = 100


def show(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    names = [each.action for each in snapshot.keep("standings", lambda: standings(traffic))]
    if not names:
        draw_title(visit, "No actions to show")
        return
    action = place["action"] or names[0]
    judged = standing(traffic, action)
    with st.container(horizontal=True):
        draw_title(visit, action, standing_chip(judged), action=action)
        controls.choice("Action", "action", {n: n for n in names}, width=260, current=action)
    if action not in names:
        nearest = nearest_name(action, names) or names[0]
        other = link(place.but(action=nearest), nearest)
        draw(notice("No request in this selection has that action. The nearest is", other))
        return

    summary = snapshot.keep(("summary", action), lambda: _summary(visit, action))
    draw(summary, [heading("Budgets", BAR_KEY), own_budgets(judged.own)] if judged.own else None)
    if not summary:
        return

    first_token = snapshot.keep(("ttft", action), lambda: traffic.breakdown(action, [50], "ttft"))
    metric = place.one_of("metric", _METRICS) if len(first_token) else "duration"
    ceilings = {
        line.percentile: line.target
        for line in traffic.budgets.of(action)
        if line.step is None and line.metric == metric and line.percentile
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        draw(heading("Where the time goes", "Critical path of the requests near each percentile."))
        if len(first_token):
            controls.switch("Measure", "metric", _METRICS, metric)
    draw(snapshot.keep(("stack", place.but()), lambda: _breakdown(visit, action, metric, ceilings)))
    _show_steps(visit, judged)
    _show_history(visit, action, metric, ceilings)


def _summary(visit: Visit, action: str) -> Html:
    for row in visit.snapshot.traffic.actions([action]).rows(named=True):
        count = row["requests"]
        thin = "With so few requests, the higher percentiles are just the slowest ones. "
        return tag(
            "div",
            figures(
                [
                    ("Requests", link(visit.place.to("requests", action=action), f"{count:,} →")),
                    *((f"p{p:g}", show_value(row[f"p{p:g}_ms"])) for p in HEADLINE_PERCENTILES),
                    *(
                        (label, show_value(round(share, 4), "rate"))
                        for name, label in _SHARES.items()
                        if (share := row[f"{name}_rate"]) is not None
                    ),
                ]
            ),
            notice(thin + "Widen the window or send more.") if count < _FEWEST_FOR_TAILS else None,
        )
    return Html()


def _breakdown(visit: Visit, action: str, metric: str, ceilings: dict[float, float]) -> Html:
    traffic = visit.snapshot.traffic
    ranks = sorted({*HEADLINE_PERCENTILES, *ceilings})
    examples = {
        rank: visit.place.to("requests", action=action, trace=row["trace_id"], span=row["span_id"])
        for rank in ranks
        if (row := example_near(traffic, action, rank, metric))
    }
    breakdown = traffic.breakdown(action, ranks, metric)
    if breakdown.is_empty():
        return notice("These requests took no measurable time.")
    return stacked_breakdown(breakdown, ceilings, visit.snapshot.palette, examples)


def _show_steps(visit: Visit, judged: Standing) -> None:
    place, snapshot = visit.place, visit.snapshot
    steps = snapshot.keep(("steps", judged.action), lambda: snapshot.traffic.steps(judged.action))
    names = ranked_steps(steps, judged.steps)
    shown = names if place["steps"] == "all" else names[:_STEPS_AT_FIRST]
    more = tag("a", f"Show all {len(names):,} steps", href=place.but(steps="all"), data_stay="")
    draw(
        heading("Steps", "Wall time, in the requests where each ran. These do not add up."),
        step_budgets(shown, steps, judged.steps, snapshot.palette),
        tag("div.aside", more) if len(shown) < len(names) else None,
    )


def _show_history(visit: Visit, action: str, metric: str, ceilings: dict[float, float]) -> None:
    from tailgate_dashboard.drawing.charts import BRUSH, percentiles_over_time

    snapshot, traffic = visit.snapshot, visit.snapshot.traffic
    ranks = sorted({*HEADLINE_PERCENTILES, *ceilings})
    series = snapshot.keep(
        ("series", action, metric), lambda: over_time(traffic, action, ranks, metric)
    )
    chart = snapshot.keep(
        ("chart", action, metric),
        lambda: percentiles_over_time(series, ceilings, release_starts(traffic, action)),
    )
    key = f"history-{hash(visit.place.but())}"

    def zoom() -> None:
        if ends := st.session_state[key]["selection"].get(BRUSH, {}).get("at"):
            since, until = (datetime.fromtimestamp(ms / 1000, UTC) for ms in sorted(ends))
            until += timedelta(seconds=1)
            controls.change_url(last=None, since=f"{since:%FT%T}", until=f"{until:%FT%T}")

    width = show_value(series.width.total_seconds() * 1000)
    words = f"{_METRICS[metric]}, per {width}. Upright lines are releases. Drag to zoom."
    draw(heading("Over time", words))
    st.altair_chart(chart, width="stretch", key=key, on_select=zoom)
