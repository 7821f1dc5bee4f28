"""Which change would bring an action within its budget."""

from collections.abc import Sequence

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.change import as_it_runs
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.whatif import KINDS, Lever, Study, lever, rank, together
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Html, heading, join, link, notice, tag
from tailgate_dashboard.pages.whatif.hedging import show_hedging
from tailgate_dashboard.pages.whatif.predictions import lever_chips, prediction_table, ranked_levers
from tailgate_dashboard.shell import (
    ActionVisit,
    Panel,
    Url,
    Visit,
    controls,
    draw,
    draw_title,
    show_panels,
)

_VIEWS = {"": "Levers", "hedging": "Hedging"}
_VALUES = {"scale": "Times as long (0.5 is twice as fast)", "load": "Times as many requests"}


def show(visit: Visit) -> None:
    url, busy = visit.url, visit.traffic.action_names
    names = [each.action for each in visit.snapshot.ranking() if each.action in busy]
    if not names:
        draw_title(visit, "No requests to replay")
        return
    action, current = visit.pinned("action", names[0]), url.one_of("view", _VIEWS)
    chosen = _lever_keys(url)
    traffic, narrowed = visit.cached(
        ("as it runs", action),
        lambda: as_it_runs(visit.traffic, action, lambda: visit.snapshot.findings),
    )
    with st.container(horizontal=True):
        draw_title(visit, f"What if: {action}", action=action, scope=traffic.scope)
        controls.action(names, action, clears=[*chosen, "hedge", "delay"])
    whole = link(
        url.but(last=f"{traffic.declarations.window_ms / 1000:.0f}s"), "Use the whole window"
    )
    tabs = ui.tabs(_VIEWS, current, lambda view: url.but(view=view))
    draw(narrowed and notice(narrowed, whole, kind="offer"), tabs)
    visit = ActionVisit(visit.context, url, visit.snapshot, action)
    study = visit.cached("study", lambda: Study(traffic, action))
    _offer_measures(visit, study)
    if current == "hedging":
        show_hedging(visit, study, study.budget(visit.metric, url.percentile()))
    elif chosen:
        _show_chosen(visit, study)
        _offer_a_lever(visit, study)
        draw(visit.rendered(_ranking, study))
    else:
        draw(visit.rendered(_ranking, study))
        _offer_a_lever(visit, study)


def _key(chosen: Lever) -> str:
    return f"{chosen.name}:{chosen.step}" if chosen.step else chosen.name


def _lever_keys(url: Url) -> list[str]:
    return [key for key in url.parameters if key.partition(":")[0] in KINDS and url[key]]


def _levers(url: Url) -> list[Lever]:
    parts = ((key.partition(":"), url[key]) for key in _lever_keys(url))
    return together(lever(name, step or None, setting) for (name, _, step), setting in parts)


def _offer_measures(visit: ActionVisit, study: Study) -> None:
    current = study.budget(visit.metric, visit.url.percentile()).percentile
    ranks = {*HEADLINE_PERCENTILES, current, *(line.percentile for line in study.budgets)}
    options = {f"{each:g}": percentile_key(each) for each in sorted(filter(None, ranks))}
    with st.container(horizontal=True):
        controls.switch("Percentile", "percentile", options, f"{current:g}")
        visit.offer_metrics()


def _show_chosen(visit: ActionVisit, study: Study) -> None:
    try:
        answer, panels = visit.rendered(_predicted, study)
    except TailgateError as error:
        way_out = link(visit.url.but(**dict.fromkeys(_lever_keys(visit.url))), "Clear the levers")
        draw(notice(f"No prediction: {error}.", way_out, kind="error"))
        return
    draw(answer)
    show_panels(visit.url, *panels)


def _predicted(visit: ActionVisit, study: Study) -> tuple[Html, list[Panel]]:
    url, levers = visit.url, _levers(visit.url)
    metric = visit.metric if visit.streams and url["metric"] else None
    found = study.predict(levers, metric, url.percentile())
    chips = lever_chips(levers, lambda each: url.but(**{_key(each): None}))
    answer = join(heading("Prediction", study.basis), chips, tag("p.answer", found.summary))
    curve = study.curve(found)
    chart = charts.prediction_chart(curve, found.line.after.budget) if curve else None
    return answer, [
        Panel(body=prediction_table(found, study.traffic.as_options())),
        Panel(chart=chart),
    ]


def _ranking(visit: ActionVisit, study: Study) -> Html:
    url, measure = visit.url, (visit.metric, visit.url.percentile())
    ranking = visit.cached(("ranking", measure), lambda: rank(study, *measure))

    def toggle(each: Lever) -> Html:
        setting = each.setting or "on"
        is_chosen = url[_key(each)] == setting
        changes = {"action": visit.action, _key(each): None if is_chosen else setting}
        words = "Take out" if is_chosen else "Add" if _lever_keys(url) else "Try"
        return link(url.but(**changes), words)

    streaming = url.but(**{"action": visit.action, "stream": "on", "metric": None})
    return join(
        heading("Levers", f"Each alone; their gains do not add up. {study.basis}"),
        ranked_levers(ranking, toggle, streaming),
    )


def _offer_a_lever(visit: ActionVisit, study: Study) -> None:
    draw(heading("Another lever", "Levers combine."))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        titles = {name: kind.title for name, kind in KINDS.items()}
        name = st.selectbox("Lever", list(KINDS), format_func=titles.__getitem__, width=280)
        kind, steps, queues = KINDS[name], study.replay.steps, study.queues.modelled
        boxes: dict[str, tuple[list[str], int]] = {"Step": (steps, 0)} if kind.needs_step else {}
        if name == "parallel":
            boxes["Beside"] = steps, len(steps) - 1
        if name == "slots" and queues:
            boxes["Queue"] = [queue.step for queue in queues], 0
        for label, (options, first) in boxes.items():
            st.selectbox(label, options, first, key=f"lever-{label}", width=240)
        if kind.read:
            usual, label = kind.example.rpartition("=")[2], _VALUES.get(name, "Value")
            st.text_input(label, usual, key=f"value-{name}", width=240 if name in _VALUES else 110)

        def predict() -> None:
            """From the session, as a value typed just before the click is newer than this run."""
            chosen = (st.session_state[f"lever-{label}"] for label in boxes)
            key = _key(Lever(name, ",".join(dict.fromkeys(chosen))))
            setting = st.session_state[f"value-{name}"] if kind.read else ""
            controls.change_url(**{key: setting or "on"})

        st.button("Predict", type="primary", on_click=predict)
