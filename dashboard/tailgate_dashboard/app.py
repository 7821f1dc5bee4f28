"""The dashboard as an ASGI application."""

from collections.abc import Sequence

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from tailgate_dashboard.context import Context
from tailgate_dashboard.router import route, show_failure
from tailgate_dashboard.settings import configure
from tailgate_dashboard.snapshots import Snapshots


def create_app(
    context: Context, routes: Sequence[BaseRoute] = (), middleware: Sequence[Middleware] = ()
) -> ASGIApp:
    """Streamlit allows one of these in a process, and needs the server to run its lifespan."""
    snapshots = Snapshots(context)

    def run() -> None:
        route(context, snapshots)

    configure()
    return st.App(run, routes=routes, middleware=middleware, on_script_error=show_failure)
