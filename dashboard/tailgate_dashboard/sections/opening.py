"""The title, the window, and whatever qualifies the figures below."""

from collections.abc import Iterable

from tailgate_analysis.selection import Scope
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, Html, join, muted, notice


def opening(
    scope: Scope,
    title: str,
    notes: Iterable[str],
    budgets_error: str | None,
    beside: Content = None,
    after_window: Content = None,
) -> Html:
    broken = f"The last good budgets are still in force. {budgets_error}"
    return join(
        ui.page_title(title, beside, ui.simulated_chip(scope.simulated)),
        muted(scope.describe().removesuffix(" · simulated data")),
        after_window,
        notice(broken, kind="error") if budgets_error else None,
        map(notice, notes),
    )
