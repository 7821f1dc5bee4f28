"""The What-if page's view of hedging: what sending a step's slow calls twice would do."""

from collections.abc import Callable, Iterable

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.hedging import (
    MODEL_CALL,
    Hedgeable,
    Hedging,
    Point,
    answers,
    curve_rows,
    delay_setting,
    likeliest_step,
    show_share,
    snippet,
    typed_delay,
    weigh,
)
from tailgate_analysis.text import counted, show_interval, show_value
from tailgate_analysis.whatif import Study
from tailgate_budgets import Budget
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, Html, heading, join, link, muted, notice, tag
from tailgate_dashboard.shell import Panel, Url, Visit, controls, draw, show_panels


def show_hedging(visit: Visit, study: Study, budget: Budget) -> None:
    url, cached = visit.url, visit.cached
    hedgeable = cached(("hedgeable", study.action), lambda: Hedgeable(study.replay))
    step = url["hedge"] or cached(("to hedge", budget), lambda: likeliest_step(hedgeable, budget))
    if step is None:
        draw(notice("This action has no call to hedge. Mark one with `tailgate.step`."))
        return
    with st.container(horizontal=True):
        steps = {name: "the model call" if name == MODEL_CALL else name for name in hedgeable.steps}
        controls.choice(
            "Send twice", "hedge", steps, width=260, current=step, clears=["delay"], labelled=True
        )
        controls.text("Try a delay", "delay", "300ms", width=160)
    prices = visit.prices()
    key = ("hedging", budget, step, url["delay"], repr(prices))
    try:
        delay_ms = typed_delay(url["delay"]) if url["delay"] else None
        found = cached(key, lambda: weigh(hedgeable, step, budget, delay_ms, prices))
    except TailgateError as error:
        draw(notice(str(error), kind="error"))
        return
    answer, panels, details = cached((key, url.but()), lambda: _drawn(url, found))
    draw(answer)
    if panels:
        show_panels(url, *panels, widths=[3, 2])
        draw(details, ui.footnote(study.basis))


def _drawn(url: Url, found: Hedging) -> tuple[Html, list[Panel], Html]:
    def href(point: Point) -> str | None:
        if point.delay_ms is None:
            return None
        return url.but(hedge=found.step, delay=delay_setting(point))

    first, *others = answers(found)
    chosen = found.asked or found.recommended
    code = snippet(found, chosen) if chosen else None
    answer = join(
        tag("p.answer", tag("b", first)),
        (tag("p.answer", words) for words in others),
        tag("div.aside", muted("To do it:"), tag("code", code)) if code else None,
        (notice(warning) for warning in found.warnings),
        _measured_table(found),
    )
    if not found.curve:
        return answer, [], Html()
    how = "With its 95% interval. Click a point to try it."
    panels = [
        Panel(f"{found.label} by delay", how, chart=charts.tail_chart(found, href)),
        Panel("Extra calls", chart=charts.extra_calls_chart(found, href)),
    ]
    details = join(
        _curve_table(found, href),
        heading("Assumed"),
        (tag("div.aside", words) for words in found.assumptions),
    )
    return answer, panels, details


def _curve_table(found: Hedging, href: Callable[[Point], str | None]) -> Html:
    headers, rows = curve_rows(found)

    def row(point: Point, texts: list[str]) -> ui.Cells:
        marks = (
            tag("span.chip.ok", "recommended") if point == found.recommended else None,
            tag("span.chip", "asked") if point == found.asked else None,
            muted("as recorded") if point.delay_ms is None else None,
        )
        cells: dict[str, ui.Cell | Content] = dict(zip(headers, texts, strict=True))
        cells[headers[0]] = ui.Cell("plain", [link(href(point), texts[0]), " ", marks])
        cells[headers[1]] = tag("b", texts[1])
        if point.verdict:
            budget = f"Budget of {show_value(found.budget_ms)}"
            cells[budget] = ui.Cell("plain", ui.verdict_chip(point.verdict))
        return cells

    return ui.table(map(row, found.curve, rows))


def _measured_table(found: Hedging) -> Content:
    if (real := found.measured) is None or real.predicted is None:
        return None
    rows: Iterable[ui.Cells] = (
        {
            "": ui.Cell("plain", name),
            found.label: tag("b", show_value(ms)),
            "95% interval": show_interval(each.low_ms, each.high_ms),
            "Extra calls": show_share(each.extra_calls),
            "From": counted(requests, "request"),
        }
        for name, each, ms, requests in (
            ("Without hedging", found.curve[-1], found.curve[-1].predicted_ms, found.requests),
            ("Predicted from those", real.predicted, real.predicted.predicted_ms, found.requests),
            ("Measured with hedging", real, real.measured_ms, real.requests),
        )
    )
    return [heading("Predicted and measured"), ui.table(rows)]
