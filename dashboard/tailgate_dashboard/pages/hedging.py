"""The What-if page's view of hedging: what sending a step's slow calls twice would do."""

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.hedging import (
    MODEL_CALL,
    Hedgeable,
    Hedging,
    Point,
    answers,
    delay_setting,
    likeliest_step,
    snippet,
    typed_delay,
    weigh,
)
from tailgate_analysis.whatif import Study
from tailgate_budgets import Budget
from tailgate_dashboard import controls
from tailgate_dashboard.charting import Panel, lead, show_panel
from tailgate_dashboard.drawing import hedging as drawing
from tailgate_dashboard.drawing.markup import Html, heading, join, muted, notice, tag
from tailgate_dashboard.pages.frontier import prices_of
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit, draw


def show(visit: Visit, study: Study, budget: Budget) -> None:
    place, keep = visit.place, visit.snapshot.keep
    hedgeable = keep(("hedgeable", study.action), lambda: Hedgeable(study.replay))
    step = place["hedge"] or keep(("to hedge", budget), lambda: likeliest_step(hedgeable, budget))
    if step is None:
        draw(notice("This action has no call to hedge. Mark one with `tailgate.step`."))
        return
    with st.container(horizontal=True):
        steps = {name: "the model call" if name == MODEL_CALL else name for name in hedgeable.steps}
        controls.choice(
            "Send twice", "hedge", steps, width=260, current=step, clears=["delay"], labelled=True
        )
        controls.text("Try a delay", "delay", "300ms", width=160)
    prices = prices_of(visit)
    key = ("hedging", budget, step, place["delay"], repr(prices))
    try:
        delay_ms = typed_delay(place["delay"]) if place["delay"] else None
        found = keep(key, lambda: weigh(hedgeable, step, budget, delay_ms, prices))
    except TailgateError as error:
        draw(notice(str(error), kind="error"))
        return
    answer, panels, proof = keep((key, place.but()), lambda: _drawn(place, found))
    draw(answer)
    if panels:
        for panel, column in zip(panels, st.columns([3, 2], gap="large"), strict=True):
            with column:
                show_panel(place, panel)
        draw(proof, tag("div.aside.muted", study.basis))


def _drawn(place: Place, found: Hedging) -> tuple[Html, list[Panel], Html]:
    def href(point: Point) -> str | None:
        if point.delay_ms is None:
            return None
        return place.but(hedge=found.step, delay=delay_setting(point))

    first, *others = answers(found)
    chosen = found.asked or found.recommended
    code = snippet(found, chosen) if chosen else None
    answer = join(
        tag("p.answer", tag("b", first)),
        (tag("p.answer", words) for words in others),
        tag("div.aside", muted("To do it:"), tag("code", code)) if code else None,
        (notice(warning) for warning in found.warnings),
        (table := drawing.result_table(found)) and [heading("Predicted and measured"), table],
    )
    if not found.curve:
        return answer, [], Html()
    how = "With its 95% interval. Click a point to try it."
    panels = [
        Panel(lead(place, f"{found.label} by delay", how, None), drawing.tail_chart(found, href)),
        Panel(lead(place, "Extra calls", None, None), drawing.calls_chart(found, href)),
    ]
    proof = join(
        drawing.curve_table(found, href),
        heading("Assumed"),
        (tag("div.aside", words) for words in found.assumptions),
    )
    return answer, panels, proof
