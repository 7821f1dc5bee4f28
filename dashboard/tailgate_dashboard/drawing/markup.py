"""Builds HTML in which every string is text unless it is marked as `Html`."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import TypeAlias


class Html(str):
    """Markup that is already safe."""


Content: TypeAlias = "str | Iterable[Content] | None"

_SHEETS = (file for file in files(__package__).iterdir() if file.name.endswith(".css"))
STYLE = "".join(
    sheet.read_text("utf-8")
    for sheet in sorted(_SHEETS, key=lambda file: (file.name != "style.css", file.name))
)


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


def link(href: str | None, *contents: Content) -> Html:
    return tag("a", *contents, href=href) if href else join(*contents)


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


def figures(pairs: Iterable[tuple[str, Content]]) -> Html:
    shown = (tag("div", muted(label), tag("b", value)) for label, value in pairs if value)
    return tag("div.figures", shown)


def table(columns: dict[str, str], rows: Iterable[Sequence[Content]]) -> Html:
    """`columns` gives each heading the class of its cells: `name`, `number`, `wide` or `plain`."""
    kinds = list(columns.values())
    head = tag("tr", (tag(f"th.{kind}", title) for title, kind in columns.items()))
    body = (
        tag("tr", (tag(f"td.{kind}", cell) for kind, cell in zip(kinds, row, strict=True)))
        for row in rows
    )
    return tag("div.sheet", tag("table", tag("thead", head), tag("tbody", body)))


def percent(share: float) -> str:
    """A share of a track's length, for CSS."""
    return f"{min(max(share, 0), 1) * 100:.3f}%"


def stretch(start: float, end: float) -> str:
    return f"left:{percent(start)};width:{percent(min(end, 1) - max(start, 0))}"


def _markup(content: Content) -> str:
    if content is None or isinstance(content, Html):
        return content or ""
    return escape(content) if isinstance(content, str) else join(*content)
