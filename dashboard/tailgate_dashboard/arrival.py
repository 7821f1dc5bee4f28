"""Tells a link from outside from one that was followed within the dashboard."""

import streamlit as st

from tailgate_dashboard.place import Place

_KEY = "first-places"


def note_place(place: Place) -> None:
    """Before anything that can fail, or the mended link would pass for one from within."""
    st.session_state.setdefault(_KEY, {}).setdefault(place.page, place)


def came_from_within(place: Place, parameter: str) -> bool:
    """A foreign page can load a URL, which starts a session, and can rerun it by changing its
    fragment. Only a click leads on to a second page, and Back from there is not trusted."""
    first, *later = st.session_state[_KEY].values()
    return bool(later) and first[parameter] != place[parameter]
