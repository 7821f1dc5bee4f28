"""Puts into the URL what a page chose by itself, so that a zoom or a refresh cannot change it.

Streamlit would add an entry to the history, from which Back could never leave. So links.js amends
the browser's entry, and until the browser next says where it is, the session remembers.
"""

from urllib.parse import urlencode

import streamlit as st

from tailgate_dashboard.markup import Html, tag
from tailgate_dashboard.url import Url

_KEY = "pins"


def pins() -> dict[str, str]:
    _, chosen = st.session_state.get(_KEY, (None, {}))
    return dict(chosen)


def current_url(page: str) -> Url:
    url = Url(page, st.query_params.to_dict())
    if st.session_state.get(_KEY, (url, {}))[0] != url:
        del st.session_state[_KEY]
    return Url(page, {**url.parameters, **pins()})


def pin(page: str, name: str, value: str) -> None:
    st.session_state[_KEY] = Url(page, st.query_params.to_dict()), pins() | {name: value}
    st.rerun()


def pin_marker(url: Url) -> Html | None:
    return tag("i", data_pins=urlencode(pins()), data_page=url.page) if pins() else None
