"""Which change would bring an action within its budget."""

from collections.abc import Sequence

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.whatif import KINDS, Lever, Study, lever, rank, together
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import controls
from tailgate_dashboard.charting import Panel, show_panel
from tailgate_dashboard.drawing import predictions
from tailgate_dashboard.drawing.markup import Html, heading, join, link, notice, tag
from tailgate_dashboard.pages import hedging
from tailgate_dashboard.pages.action.view import View
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit, draw, draw_title

_VIEWS = {"": "Levers", "hedging": "Hedging"}


def show(visit: Visit) -> None:
    place, busy = visit.place, visit.snapshot.traffic.action_names
    names = [each.action for each in visit.snapshot.standings() if each.action in busy]
    if not names:
        draw_title(visit, "No requests to replay")
        return
    action = place["action"] or names[0]
    with st.container(horizontal=True):
        draw_title(visit, f"What if: {action}", action=action)
        choices, pulled = {name: name for name in names}, _lever_keys(place)
        clears = [*pulled, "hedge", "delay"]
        controls.choice("Action", "action", choices, width=260, current=action, clears=clears)
    draw(_tabs(place, action))
    view = View(visit, action)
    study = _study(view)
    _offer_measures(view, study)
    if place["view"] == "hedging":
        hedging.show(visit, study, study.budget(view.metric, _percentile(place)))
        return
    if pulled:
        _show_prediction(view)
        _offer_a_lever(view, study)
        draw(view.drawn(_ranking))
    else:
        draw(view.drawn(_ranking))
        _offer_a_lever(view, study)


def _tabs(place: Place, action: str) -> Html:
    current = place.one_of("view", _VIEWS)
    links = (
        tag(
            "a",
            title,
            href=place.to("whatif", action=action, view=name),
            aria_current="true" if name == current else None,
        )
        for name, title in _VIEWS.items()
    )
    return tag("div.tabs", links)


def _study(view: View) -> Study:
    return view.found("study", lambda: Study(view.traffic, view.action))


def _key(pulled: Lever) -> str:
    return f"{pulled.name}:{pulled.step}" if pulled.step else pulled.name


def _lever_keys(place: Place) -> list[str]:
    return [key for key in place.parameters if key.partition(":")[0] in KINDS and place[key]]


def _levers(place: Place) -> list[Lever]:
    parts = ((key.partition(":"), place[key]) for key in _lever_keys(place))
    return together(lever(name, step or None, setting) for (name, _, step), setting in parts)


def _percentile(place: Place) -> float | None:
    try:
        return float(text) if (text := place["percentile"]) else None
    except ValueError:
        raise TailgateError("the percentile is no number; write one like 95 or 99.9") from None


def _offer_measures(view: View, study: Study) -> None:
    current = study.budget(view.metric, _percentile(view.place)).percentile
    ranks = {*HEADLINE_PERCENTILES, current, *(line.percentile for line in study.budgets)}
    options = {f"{each:g}": percentile_key(each) for each in sorted(filter(None, ranks))}
    with st.container(horizontal=True):
        controls.switch("Percentile", "percentile", options, f"{current:g}")
        view.offer_metrics()


def _show_prediction(view: View) -> None:
    try:
        panel, grounds = view.drawn(_prediction)
    except TailgateError as error:
        way_out = link(view.place.but(**dict.fromkeys(_lever_keys(view.place))), "Clear the levers")
        draw(notice(f"No prediction: {error}.", way_out, kind="error"))
        return
    draw(panel.words)
    left, right = st.columns(2, gap="large")
    with left:
        draw(grounds)
    with right:
        show_panel(view.place, Panel(Html(), panel.chart))


def _prediction(view: View) -> tuple[Panel, Html]:
    place, study, levers = view.place, _study(view), _levers(view.place)
    metric = view.metric if view.streams and place["metric"] else None
    found = study.predict(levers, metric, _percentile(place))
    chips = predictions.pulled(levers, lambda each: place.but(**{_key(each): None}))
    words = join(heading("Prediction", study.basis), chips, tag("p.answer", found.summary))
    curve = study.curve(found)
    chart = predictions.curves(curve, found.line.after.budget) if curve else None
    return Panel(words, chart), predictions.grounds(found)


def _ranking(view: View) -> Html:
    place, study, measure = view.place, _study(view), (view.metric, _percentile(view.place))
    ranking = view.found(("ranking", measure), lambda: rank(study, *measure))

    def toggle(each: Lever) -> Html:
        setting = each.setting or "on"
        is_pulled = place[_key(each)] == setting
        changes = {"action": view.action, _key(each): None if is_pulled else setting}
        words = "Take out" if is_pulled else "Add" if _lever_keys(place) else "Try"
        return link(place.but(**changes), words)

    streaming = place.but(**{"action": view.action, "stream": "on", "metric": None})
    return join(
        heading("Levers", f"Each alone; their gains do not add up. {study.basis}"),
        predictions.ranked(ranking, toggle, streaming),
    )


def _offer_a_lever(view: View, study: Study) -> None:
    draw(heading("Another lever", "Levers combine."))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Lever", list(KINDS), format_func=lambda n: KINDS[n].title, width=280)
        kind, steps = KINDS[name], study.replay.steps
        chosen: Sequence[str] = []
        if kind.needs_step:
            chosen = [st.selectbox("Step", steps, width=240)]
        if name == "parallel":
            chosen = [*chosen, st.selectbox("Beside", steps, len(steps) - 1, width=240)]
        if name == "slots" and study.queues.modelled:
            chosen = [st.selectbox("Queue", [q.step for q in study.queues.modelled], width=240)]
        usual = kind.example.rpartition("=")[2]
        setting = st.text_input("Value", usual, key=f"value-{name}", width=110) if kind.read else ""
        key = _key(Lever(name, ",".join(dict.fromkeys(chosen))))
        changes = {"action": view.action, key: setting or "on"}
        st.button("Predict", type="primary", on_click=controls.change_url, kwargs=changes)
