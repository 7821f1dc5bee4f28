"""The dashboard as an ASGI application: the frame, and the page that the URL names."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.resources import files

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from tailgate_analysis import TailgateError
from tailgate_dashboard import ui
from tailgate_dashboard.context import Context
from tailgate_dashboard.markup import STYLE, link, notice, tag
from tailgate_dashboard.shell import (
    Snapshots,
    Url,
    Visit,
    accept_filter,
    configure,
    controls,
    current_url,
    draw,
    filter_needs_a_click,
    is_harmless,
    note_url,
    pin_marker,
    reworded,
    show_filters,
    viewer,
)

# Each is the module of that name in `pages`, imported on its first visit.
_PAGES = {
    "": "Budgets",
    "action": "Action",
    "profile": "Profile",
    "regressions": "Regressions",
    "requests": "Requests",
    "whatif": "What-if",
    "load": "Load",
    "frontier": "Frontier",
    "sql": "SQL",
    "setup": "Setup",
}
_PAGES_OF_AN_ACTION = ("action", "profile", "requests", "whatif", "frontier")
# Lists and results hold still while they are read.
_LIVE_PAGES = ("", "action", "setup")
_PAGES_WITH_FINDINGS = ("", "action")
_REFRESH_SECONDS, _POLL_SECONDS = 5, 1

_SHELL = files(__package__).joinpath("shell/shell.css").read_text("utf-8")
_LINKS = files(__package__).joinpath("shell/links.js").read_text("utf-8")
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path fill="#4c82e0" '
    'd="M1 3h8v3H1zM1 9h14v3H1z"/><path fill="#dc4c4c" d="M10.500 1h2v14h-2z"/></svg>'
)


def create_app(
    context: Context, routes: Sequence[BaseRoute] = (), middleware: Sequence[Middleware] = ()
) -> ASGIApp:
    """Streamlit allows one of these in a process, and needs the server to run its lifespan."""
    snapshots = Snapshots(context)

    def run() -> None:
        _route(context, snapshots)

    configure()
    return st.App(run, routes=routes, middleware=middleware, on_script_error=_show_failure)


def _route(context: Context, snapshots: Snapshots) -> None:
    pages = [
        st.Page(
            partial(_show, context, snapshots, path),
            title=title,
            url_path=path or None,
            default=not path,
        )
        for path, title in _PAGES.items()
    ]
    page = st.navigation(pages, position="hidden")
    st.set_page_config(f"{page.title} · Tailgate", _ICON, layout="wide")
    st.html(f"<style>{STYLE}{_SHELL}</style>")
    page.run()


def _show_failure(error: Exception) -> bool:
    """Streamlit has already logged the traceback."""
    words = f"This page could not be drawn ({type(error).__name__}). The server's log says why."
    draw(notice(words, link("./", "Back to the budgets"), kind="error"))
    return True


def _show(context: Context, snapshots: Snapshots, path: str) -> None:
    url = current_url(path)
    note_url(url)
    unseen = st.container(key="unseen")
    unseen.html(f"<script>{_LINKS}</script>", unsafe_allow_javascript=True)
    top = st.container(key="top", horizontal=True, vertical_alignment="center")
    with top:
        _draw_navigation(url)
    if not viewer().may_query and (path == "sql" or not is_harmless(url["where"] or "")):
        words = "This runs SQL, and your role is viewer. Ask for the role sql."
        draw(notice(words, link(url.to("", where=None), "Back to the budgets"), kind="error"))
        return
    if filter_needs_a_click(url):
        draw(notice("This link filters with SQL of its own:", tag("code", url["where"])))
        st.button("Apply it", type="primary", on_click=accept_filter)
        return
    if where := url["where"]:
        clear = link(url.but(where=None, page=None), "Clear the filter")
        draw(tag("div.notice.offer.filter", "Only requests where", tag("code", where), clear))
    snapshot = None
    try:
        try:
            snapshot = snapshots.of(url.selection())
        finally:
            with top:
                if path in _LIVE_PAGES:
                    controls.toggle("Live", "live")
                show_filters(context, url, snapshot)
        visit, is_early = Visit(context, url, snapshot), snapshot.awaits_findings
        with st.container(key=f"page-{path}"):
            import_module(f"{__package__}.pages.{path or 'budgets'}").show(visit)
    except TailgateError as error:
        way_out = link(f"./{path}", "Clear the selection")
        draw(notice(ui.as_sentence(reworded(str(error))), way_out, kind="error"))
        return
    if is_early and path in _PAGES_WITH_FINDINGS:
        snapshot.begin_search()
        with unseen:
            _refresh_when_found(visit, [])
    elif path in _LIVE_PAGES and url["live"] != "off":
        with unseen:
            _refresh_when_outdated(visit, context.budgets_file.error, [])


def _draw_navigation(url: Url) -> None:
    who = viewer()
    links = (
        tag(
            "a",
            title,
            href=url.to(path, action=url["action"] if path in _PAGES_OF_AN_ACTION else None),
            aria_current="page" if path == url.page else None,
        )
        for path, title in _PAGES.items()
        if path != "sql" or who.may_query
    )
    leave = who.name and tag("a.outside", "Sign out", href="./sign-out", title=who.name)
    draw(tag("nav", tag("b", "Tailgate"), links, leave, pin_marker(url), data_drawn=url.but()))


@st.fragment(run_every=_REFRESH_SECONDS)
def _refresh_when_outdated(visit: Visit, budgets_error: str | None, calls: list[None]) -> None:
    # The first call is part of drawing the page; a rerun then would never let a slow page rest.
    calls.append(None)
    if len(calls) > 1 and (
        visit.snapshot.is_outdated() or visit.context.budgets_file.error != budgets_error
    ):
        st.rerun()


@st.fragment(run_every=_POLL_SECONDS)
def _refresh_when_found(visit: Visit, calls: list[None]) -> None:
    calls.append(None)
    if len(calls) > 1 and not visit.snapshot.awaits_findings:
        st.rerun()
