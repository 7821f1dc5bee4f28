"""Small pieces of the sentences that analysis writes."""

from collections.abc import Iterable
from difflib import get_close_matches

from tailgate.durations import format_ms
from tailgate_budgets import Budget

_MOST_LISTED = 12


def show_value(value: float | None, unit: str = "ms") -> str:
    if value is None:
        return "–"
    if unit == "rate":
        return f"{value * 100:.3g}%"
    return format_ms(value) if unit == "ms" else f"{value:.3g}"


def show_change(ms: float) -> str:
    return ("+" if ms >= 0 else "−") + format_ms(abs(ms))


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def judged_noun(budget: Budget) -> str:
    return "scored request" if budget.is_floor else "request"


def would_settle(more: int, budget: Budget) -> str:
    return f"About {counted(more, 'more ' + judged_noun(budget))} would settle it."


def listed(names: Iterable[str | None]) -> str:
    shown = ["(none)" if name is None else name for name in names]
    more = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + more


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    containing = sorted((c for c in by_lower_case if name.lower() in c), key=len)
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    best = close or containing or get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    return by_lower_case[best[0]] if best else None
