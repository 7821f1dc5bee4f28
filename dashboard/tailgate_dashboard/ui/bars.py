"""Marks along a track, placed by their share of its length."""

from tailgate_dashboard.markup import Content, Html, join, tag
from tailgate_dashboard.ui.blocks import show_share


def percent(share: float) -> str:
    """A share of a track's length, for CSS."""
    return f"{min(max(share, 0), 1) * 100:.3f}%"


def stretch(start: float, end: float) -> str:
    """The place of a bar on its track, for CSS."""
    return f"left:{percent(start)};width:{percent(min(end, 1) - max(start, 0))}"


def marker(kind: str, share: float, *contents: Content, title: str | None = None) -> Html:
    """An element that stands at a share of its track's length."""
    return tag(kind, *contents, style=f"left:{percent(share)}", title=title)


def bar_marks(value: float, low: float, high: float | None, ceiling: float | None) -> Html:
    """A value, its interval and its ceiling, as shares of the track. `high` may be unbounded."""
    whisker = "i.whisker.open" if high is None or high > 1 else "i.whisker"
    return join(
        tag("i.fill.beyond" if value > 1 else "i.fill", style=f"width:{percent(value)}"),
        tag(whisker, style=stretch(low, 1 if high is None else high)) if low < 1 else None,
        marker("i.ceiling", ceiling) if ceiling is not None and ceiling < 1 else None,
    )


def share_bar(share: float, colour: str, words: str | None = None) -> Html:
    fill = tag("i.fill", style=f"width:{percent(share)};background:{colour}")
    return tag("div.portion", tag("div.bar", fill), tag("b", words or show_share(share)))
