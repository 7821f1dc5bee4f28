"""Builds HTML in which every string is text unless it is marked as `Html`."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from typing import TypeAlias

_SHEETS = files(__package__).joinpath("ui/styles").iterdir()
STYLE = "".join(
    sheet.read_text("utf-8")
    for sheet in sorted(_SHEETS, key=lambda file: (file.name != "style.css", file.name))
)


class Html(str):
    """Markup that is already safe."""


Content: TypeAlias = "str | Iterable[Content] | None"


def join(*contents: Content) -> Html:
    return Html("".join(map(_markup, contents)))


def tag(name: str, *contents: Content, **attributes: str | None) -> Html:
    """`name` may carry classes, as in `div.row.wide`."""
    element, *classes = name.split(".")
    pairs = {"class": " ".join(classes) or None} | attributes
    shown = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"'
        for key, value in pairs.items()
        if value is not None
    )
    return Html(f"<{element}{shown}>{join(*contents)}</{element}>")


def link(
    href: str | None, *contents: Content, stay: bool = False, title: str | None = None
) -> Html:
    """With `stay`, the page keeps its scroll position."""
    if not href:
        return join(*contents)
    return tag("a", *contents, href=href, title=title, data_stay="" if stay else None)


def outside_link(href: str | None, *contents: Content) -> Html | None:
    """To another site, in a new tab."""
    leaving = {"target": "_blank", "rel": "noopener noreferrer"}
    return tag("a.outside", *contents, href=href, **leaving) if href else None


def muted(*contents: Content, title: str | None = None) -> Html:
    return tag("span.muted", *contents, title=title)


def heading(title: str, explanation: Content = None) -> Html:
    return tag("div.heading", tag("h2", title), muted(explanation))


def with_code(text: str) -> Html:
    """What stands between backticks is set as code."""
    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return join(tag("code", part) if place % 2 else part for place, part in enumerate(parts))


def notice(text: str, *more: Content, kind: str = "note") -> Html:
    shown = with_code(text)
    return tag(f"div.notice.{kind}", shown, " ", *more, role="alert" if kind == "error" else "note")


def _markup(content: Content) -> str:
    if content is None or isinstance(content, Html):
        return content or ""
    return escape(content) if isinstance(content, str) else join(*content)
