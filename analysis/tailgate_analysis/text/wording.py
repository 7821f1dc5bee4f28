"""Small pieces of the sentences that analysis writes."""

import math
from collections.abc import Callable, Iterable
from difflib import get_close_matches

from tailgate.durations import format_ms
from tailgate_budgets import Budget

_MOST_LISTED = 12
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹"}


class ScaledCount(int):
    """A count that was scaled up from a sample. Wherever it is written, it says so."""

    def __format__(self, spec: str) -> str:
        return f"about {int(float(f'{int(self):.3g}')):{spec}}"


def show_value(value: float | None, unit: str = "ms") -> str:
    if value is None:
        return "–"
    if unit == "rate":
        return f"{round(value, 12) * 100:.3g}%"
    if unit == "count":
        return f"{value:,.0f}"
    return format_ms(value) if unit == "ms" else f"{value:.3g}"


def show_change(ms: float) -> str:
    return ("+" if ms >= 0 else "−") + format_ms(abs(ms))


def show_interval(
    low: float | None, high: float | None, show: Callable[[float], str] = format_ms
) -> str:
    """An end is None while too few requests leave it unbounded."""
    if low is None:
        return "unbounded" if high is None else f"up to {show(high)}"
    return f"{show(low)} or more" if high is None else f"{show(low)} to {show(high)}"


def show_cost(cost: float | None, currency: str | None) -> str:
    if cost is None:
        return "–"
    digits = max(2, 2 - math.floor(math.log10(cost))) if 0 < cost < 1 else 2
    amount = f"{cost:,.{min(digits, 8)}f}"
    return _SIGNS[currency] + amount if currency in _SIGNS else f"{amount} {currency or ''}".strip()


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def judged_noun(budget: Budget) -> str:
    if budget.metric == "per_call":
        return "call"
    return "scored request" if budget.score else "request"


def would_settle(more: int, budget: Budget) -> str:
    return f"About {counted(more, 'more ' + judged_noun(budget))} would settle it."


def listed(names: Iterable[str | None], most: int = _MOST_LISTED) -> str:
    shown = ["(none)" if name is None else name for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    containing = sorted((c for c in by_lower_case if name.lower() in c), key=len)
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    best = close or containing or get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    return by_lower_case[best[0]] if best else None


def rounded_up(value: float) -> float:
    """To two significant figures."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return round(math.ceil(round(value / unit, 9)) * unit, 6)
