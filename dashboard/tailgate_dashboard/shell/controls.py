"""Widgets whose value lives in the URL."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import streamlit as st

from tailgate_dashboard.shell.pins import pins


def change_url(**changes: str | None) -> None:
    """All at once, so that the browser's Back undoes them together."""
    merged = {**st.query_params.to_dict(), **pins(), **changes}
    st.query_params.from_dict({name: value for name, value in merged.items() if value})


def _bound(
    name: str, value: object, clears: Iterable[str] = (), among: Container[str] | None = None
) -> dict[str, Any]:
    """The arguments that tie a widget to the parameter `name`, which now stands for `value`.

    The widget also needs `value` as its default, which the browser shows on a change of page.
    """
    key = f"url-{name}"
    # Setting it needlessly would wipe out what the user is in the middle of typing.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def store() -> None:
        chosen = st.session_state[key]
        if among is not None and chosen not in among:
            return  # the browser sent back the words of an option that has since been reworded
        text = {True: None, False: "off"}[chosen] if isinstance(chosen, bool) else chosen
        change_url(**dict.fromkeys(clears), **{name: text})

    return {"key": key, "on_change": store}


def choice(
    label: str,
    name: str,
    options: Mapping[str, str] | Iterable[str],
    *,
    blank: str | None = None,
    width: int | None = None,
    current: str | None = None,
    clears: Iterable[str] = (),
    labelled: bool = False,
    typed: bool = False,
) -> None:
    """`options` may map values to words. `blank` is the choice of none; `typed` allows others."""
    current = current or st.query_params.get(name, "")
    shown = {"": blank} if blank else {}
    shown |= options if isinstance(options, Mapping) else {value: value for value in options}
    shown.setdefault(current, current)
    st.selectbox(
        label,
        list(shown),
        list(shown).index(current),
        format_func=lambda value: shown.get(value, value),
        accept_new_options=typed,
        label_visibility="visible" if labelled else "collapsed",
        width=width or "stretch",
        **_bound(name, current, clears, None if typed else shown),
    )


def action(names: Iterable[str], current: str, clears: Iterable[str], width: int = 260) -> None:
    choice("Action", "action", names, width=width, current=current, clears=clears)


def switch(label: str, name: str, options: Mapping[str, str], current: str) -> None:
    """The options' words are read as Markdown, so they must be the dashboard's own."""
    st.segmented_control(
        label,
        list(options),
        format_func=options.__getitem__,
        default=current,
        required=True,
        label_visibility="collapsed",
        **_bound(name, current),
    )


def toggle(label: str, name: str) -> None:
    is_on = st.query_params.get(name) != "off"
    st.toggle(label, is_on, **_bound(name, is_on))


def text(label: str, name: str, example: str, clears: Iterable[str] = (), **style: Any) -> None:
    value = st.query_params.get(name, "")
    st.text_input(label, value, placeholder=example, **style, **_bound(name, value, clears))
