"""Tells a link from outside from one that was followed within the dashboard."""

import re

import streamlit as st

from tailgate_dashboard.url import Url, is_offered

_KEY = "first-urls"
_ACCEPTED = "filter-accepted"
# Columns, literals and comparisons, with which no condition can build anything large.
_PLAIN_CONDITION = re.compile(
    r"""(?: '[^'\\]*' | (?:and|or|not|in)\b\s*\(* | (?!select|from|with)\w++(?!\s*[(\[])
    | ->> | :: | -(?!-) | [\s=<>!.,)] | (?<![\w')\s])\s*\( )*+""",
    re.IGNORECASE | re.VERBOSE,
)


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
    return not _PLAIN_CONDITION.fullmatch(where)


def is_harmless(where: str) -> bool:
    """For one who may not run SQL: a plain comparison, or the condition behind a chart."""
    return is_offered(where) or bool(_PLAIN_CONDITION.fullmatch(where))


def accept_filter() -> None:
    st.session_state[_ACCEPTED] = True
