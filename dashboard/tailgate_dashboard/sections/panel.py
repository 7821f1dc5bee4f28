"""A section: its heading and query, its answer, and its chart."""

from dataclasses import dataclass
from typing import Any

from tailgate_dashboard.markup import Content, join, muted, tag


@dataclass(frozen=True)
class Panel:
    """A snapshot caches it, so it holds no iterators."""

    title: str | None = None
    how: Content = None
    answer: Content = None
    query: str | None = None
    body: Content = None
    chart: dict[str, Any] | None = None
    zooms: bool = False  # dragging across the chart narrows the window

    def text(self, beside_title: Content = None) -> Content:
        """All but the chart."""
        return join(
            self.title and tag("div.heading", tag("h2", self.title), muted(self.how), beside_title),
            tag("p.answer", self.answer) if self.answer else None,
            self.body,
        )
