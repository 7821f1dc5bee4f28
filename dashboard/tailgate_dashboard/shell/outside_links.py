"""Tells a link from outside from one that was followed within the dashboard."""

import streamlit as st

from tailgate_dashboard.url import Url, is_offered
from tailgate_sql.read import is_plain

_KEY = "first-urls"
_ACCEPTED = "filter-accepted"


def note_url(url: Url) -> None:
    """Before anything that can fail, or the mended link would pass for one from within."""
    st.session_state.setdefault(_KEY, {}).setdefault(url.page, url)


def came_from_within(url: Url, parameter: str) -> bool:
    """A foreign page can load a URL, which starts a session, and can rerun it by changing its
    fragment. Only a click leads on to a second page, and Back from there is not trusted."""
    first, *later = st.session_state[_KEY].values()
    return bool(later) and first[parameter] != url[parameter]


def filter_needs_a_click(url: Url) -> bool:
    """A link's `where` is SQL too, and may come from anywhere."""
    where, first = url["where"], next(iter(st.session_state[_KEY].values()))
    if not where or where != first["where"] or st.session_state.get(_ACCEPTED):
        return False
    return not is_plain(where)


def is_harmless(where: str) -> bool:
    """For one who may not run SQL: a plain comparison, or the condition behind a chart."""
    return is_offered(where) or is_plain(where)


def accept_filter() -> None:
    st.session_state[_ACCEPTED] = True
