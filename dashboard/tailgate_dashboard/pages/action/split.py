"""What slow requests have in common, and a split by any attribute."""

import streamlit as st

from tailgate_analysis.explain import split
from tailgate_analysis.selection import load_columns
from tailgate_analysis.text import counted
from tailgate_dashboard import ui
from tailgate_dashboard.markup import heading, notice, tag
from tailgate_dashboard.shell import ActionVisit, Panel, controls, draw, query_link

_MOST_KEYS = 500
_ADD_ONE = 'Add attributes of your own with `tailgate.tag({"tenant": name})`.'


def show_split(visit: ActionVisit) -> None:
    visit.show(_in_common)
    options = {
        key: f"{key} ({counted(values, 'value')})"
        for key, values in list(_keys(visit).items())[:_MOST_KEYS]
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        draw(heading("Split", "By a request's column, or an attribute on any of its spans."))
        controls.choice("Split by", "by", options, width=340, current=_key(visit))
        visit.offer_metrics()
    visit.show(_split)


def _keys(visit: ActionVisit) -> dict[str, int]:
    return visit.cached("keys", visit.sections.attributes().keys)


def _key(visit: ActionVisit) -> str:
    """The one asked for; else the strongest trait, or the first that varies."""
    strongest = [trait.attribute for trait in visit.sections.traits().traits]
    varied = [key for key, values in _keys(visit).items() if values > 1]
    return visit.url["by"] or [*strongest, *varied, "status"][0]


def _in_common(visit: ActionVisit) -> Panel:
    return visit.sections.in_common(notice(_ADD_ONE))


def _split(visit: ActionVisit) -> Panel:
    attributes, key = visit.sections.attributes(), _key(visit)
    if visit.sections.sample_note(len(attributes.sample)) and attributes.conditions(
        key
    ).origins == {"column"}:
        attributes = visit.cached("columns", lambda: load_columns(visit.traffic, visit.action))
    found = split(visit.traffic, visit.action, attributes, key, visit.metric)
    if not found.groups:
        return Panel(body=notice(f"No request here has that attribute. Choose another. {_ADD_ONE}"))
    answer = ui.contrast(found, lambda group: tag("code", f"{key} = {group.label}"))
    body = [ui.group_table(found, key, visit.requests), visit.sections.sample_note(found.requests)]
    return Panel(answer=[query_link(visit.url, found.query), answer], body=body)
