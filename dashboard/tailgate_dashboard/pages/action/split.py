"""What slow requests have in common, and a split by any attribute."""

import streamlit as st

from tailgate_analysis.explain import Traits, common_traits, split
from tailgate_analysis.selection import Attributes, load_attributes, load_columns
from tailgate_analysis.text import counted
from tailgate_dashboard import controls
from tailgate_dashboard.charting import Panel, lead, query_link
from tailgate_dashboard.drawing.groups import contrast, group_table, traits_sentence, traits_table
from tailgate_dashboard.drawing.markup import heading, join, notice, tag
from tailgate_dashboard.pages.action.view import View
from tailgate_dashboard.visit import draw

_MOST_KEYS = 500
_ADD_ONE = 'Add attributes of your own with `tailgate.tag({"tenant": name})`.'


def show(view: View) -> None:
    view.show(_in_common)
    options = {
        key: f"{key} ({counted(values, 'value')})"
        for key, values in list(_keys(view).items())[:_MOST_KEYS]
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        draw(heading("Split", "By a request's column, or an attribute on any of its spans."))
        controls.choice("Split by", "by", options, width=340, current=_key(view))
        view.offer_metrics()
    view.show(_split)


def _attributes(view: View) -> Attributes:
    return view.found("attributes", lambda: load_attributes(view.traffic, view.action))


def _keys(view: View) -> dict[str, int]:
    return view.found("keys", _attributes(view).keys)


def _traits(view: View) -> Traits:
    return view.found("traits", lambda: common_traits(view.traffic, view.action, _attributes(view)))


def _key(view: View) -> str:
    """The one asked for; else the strongest trait, or the first that varies."""
    telling = [trait.attribute for trait in _traits(view).traits]
    varied = [key for key, values in _keys(view).items() if values > 1]
    return view.place["by"] or [*telling, *varied, "status"][0]


def _in_common(view: View) -> Panel:
    found, attributes = _traits(view), _attributes(view)
    how = "Traits overlap, and need not be causes." if found.traits else None
    table = traits_table(
        found,
        lambda trait: view.place.but(by=trait.attribute),
        lambda trait: view.requests(trait.where(attributes)),
    )
    return Panel(
        join(
            lead(view.place, "What slow requests have in common", how, traits_sentence(found)),
            table if found.traits else notice(_ADD_ONE) if found.slow else None,
            view.part(found.requests),
        )
    )


def _split(view: View) -> Panel:
    attributes, key = _attributes(view), _key(view)
    if view.part(len(attributes.sample)) and attributes.conditions(key).origins == {"column"}:
        attributes = view.found("columns", lambda: load_columns(view.traffic, view.action))
    found = split(view.traffic, view.action, attributes, key, view.metric)
    if not found.groups:
        return Panel(notice(f"No request here has that attribute. Choose another. {_ADD_ONE}"))
    answer = contrast(found, lambda group: tag("code", f"{key} = {group.label}"))
    query = query_link(view.place, found.query)
    table = group_table(found, key, view.requests)
    return Panel(join(tag("p.answer", query, answer), table, view.part(found.requests)))
