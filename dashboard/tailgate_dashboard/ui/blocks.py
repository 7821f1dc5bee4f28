"""Small blocks that any page may use, and the wording of their figures."""

from collections.abc import Callable, Mapping
from datetime import timedelta

from tailgate_analysis.text import show_value
from tailgate_dashboard.markup import Content, Html, muted, tag


def tabs(
    titles: Mapping[str, Content], current: str, href: Callable[[str], str], kind: str = "tabs"
) -> Html:
    links = (
        tag("a", title, href=href(key), aria_current="true" if key == current else None)
        for key, title in titles.items()
    )
    return tag(f"div.{kind}", links)


def footnote(*contents: Content) -> Html:
    return tag("div.aside.muted", *contents)


def simulated_chip(simulated: bool) -> Html | None:
    return tag("span.chip.unclear", "simulated data") if simulated else None


def page_title(title: Content, *beside: Content) -> Html:
    return tag("div.title", tag("h1", title), *beside)


def as_sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:].rstrip('.')}."


def figures(values: Mapping[str, Content]) -> Html:
    shown = (tag("div", muted(label), tag("b", value)) for label, value in values.items() if value)
    return tag("div.figures", shown)


def show_fraction(rate: float) -> str:
    return show_value(round(rate, 4), "rate")


def show_width(interval: timedelta) -> str:
    return show_value(interval.total_seconds() * 1000)


def show_share(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 < share < 1 else f"{share:.0%}"
