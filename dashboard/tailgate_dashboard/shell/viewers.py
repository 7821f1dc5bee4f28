"""Who is looking. The server says so in headers, which it removes from what a browser sends."""

from dataclasses import dataclass
from urllib.parse import unquote

import streamlit as st

from tailgate_dashboard.context import ROLE_HEADER, USER_HEADER


@dataclass(frozen=True)
class Viewer:
    name: str | None  # None where nobody has to sign in
    role: str

    @property
    def may_query(self) -> bool:
        return self.role != "viewer"

    @property
    def is_editor(self) -> bool:
        return self.role == "editor"


def viewer() -> Viewer:
    headers = st.context.headers
    return Viewer(unquote(headers.get(USER_HEADER, "")) or None, headers.get(ROLE_HEADER, "viewer"))
