"""A weighed hedge in words, for the command and the page alike."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

from tailgate.durations import format_ms
from tailgate_analysis.hedging.advice import LEAST_GAIN
from tailgate_analysis.hedging.calls import MODEL_CALL
from tailgate_analysis.hedging.model import PER_REQUESTS, Hedging, Point
from tailgate_analysis.text import counted, show_cost, show_interval

_WHY_NOT = {
    "long_answers": "its slow calls are the long ones, and a copy would be as long",
    "slow_spells": "when it is slow, so are the calls around it, and a copy would be too",
    "elsewhere": "the slow requests do not lose their time to slow calls of it",
    "too_costly": "its calls vary too little for the time saved to be worth the calls added",
    "queue": "it is a queue, and a copy would join the back of it. Add slots instead",
}
_AFTER_FIRST_TOKEN = "the slow requests do not lose their time waiting for its first token"
_BUDGET = {
    "ok": "The budget of {} would hold.",
    "breach": "The budget of {} would not hold.",
    "unclear": "Whether the budget of {} would hold is unclear.",
}


def show_delay(delay_ms: float | None) -> str:
    return "never" if delay_ms is None else format_ms(delay_ms) if delay_ms else "at once"


def show_share(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _subject(step: str) -> str:
    return "the model call" if step == MODEL_CALL else step


def answers(found: Hedging) -> list[str]:
    """What was asked about comes first, then what was measured, then the advice."""
    asked = _prediction(found, found.asked) if found.asked else None
    if found.asked and found.asked == found.recommended:
        return list(filter(None, (_recommendation(found), _measured(found))))
    return list(filter(None, (asked, _measured(found), _recommendation(found))))


def _recommendation(found: Hedging) -> str:
    name, now = _subject(found.step), found.observed
    if found.recommended:
        return f"Hedge {name} {_when(found, found.recommended)}: {effect(found, found.recommended)}"
    if found.outcome == "already_on":
        return (
            f"Hedging of {name} is already on. To predict other delays, widen the selection to "
            "requests from before it."
        )
    if now is None:
        return (
            f"Cannot tell yet whether hedging {name} would help: {counted(found.calls, 'call')} "
            f"in {counted(found.requests, 'request')} are too few. Widen the window or send more."
        )
    if found.outcome == "unclear":
        return (
            f"Cannot tell yet whether hedging {name} would help {found.label}: the gain rests on "
            "too few slow calls, or on failures. Widen the window or send more."
        )
    is_late = found.streams and found.reason == "elsewhere" and found.metric == "duration"
    why = _AFTER_FIRST_TOKEN if is_late else _WHY_NOT[found.reason or "elsewhere"]
    return f"Hedging {name} will not help {found.label}: {why}.{_further_out(found, now)}"


def _prediction(found: Hedging, point: Point) -> str:
    return f"Hedging {_subject(found.step)} {_when(found, point)}, {effect(found, point)}"


def effect(found: Hedging, point: Point) -> str:
    now = format_ms(found.curve[-1].predicted_ms)
    words = (
        f"{found.label} would go from {now} to {format_ms(point.predicted_ms)} "
        f"({show_interval(point.low_ms, point.high_ms)}), for {show_share(point.extra_calls)} more "
        f"calls{_cost(found, point)}."
    )
    if point.verdict and found.budget_ms is not None:
        words += " " + _BUDGET[point.verdict].format(format_ms(found.budget_ms))
    return words


def _measured(found: Hedging) -> str | None:
    """What was measured with hedging on, beside what would have been predicted."""
    if (real := found.measured) is None:
        return None
    words = (
        f"With hedging on ({show_delay(real.delay_ms)}, {counted(real.requests, 'request')}), "
        f"{found.label} measured {format_ms(real.measured_ms)} "
        f"({show_interval(real.low_ms, real.high_ms)}), "
        f"for {show_share(real.extra_calls)} more calls"
    )
    if real.copy_won is not None:
        words += f", of which {real.copy_won:.0%} won"
    if point := real.predicted:
        words += (
            f". The requests without it took {format_ms(found.curve[-1].predicted_ms)}, and "
            f"predict {format_ms(point.predicted_ms)} "
            f"({show_interval(point.low_ms, point.high_ms)}), for {show_share(point.extra_calls)}"
        )
    if real.refused:
        words += f". The caps refused a copy to {show_share(real.refused)} of calls"
    return words + "."


def snippet(found: Hedging, point: Point) -> str:
    """The decorator that does what `point` predicts."""
    name = "" if found.step == MODEL_CALL else f"{json.dumps(found.step, ensure_ascii=False)}, "
    return f'@tailgate.hedge({name}after="{delay_setting(point)}", max_extra={point.max_extra:g})'


def delay_setting(point: Point) -> str:
    return f"{point.delay_ms or 0:f}".rstrip("0").rstrip(".") + "ms"


def _when(found: Hedging, point: Point) -> str:
    if not point.delay_ms:
        return "at once"
    return f"after {format_ms(point.delay_ms)}{' without a token' if found.streams else ''}"


def _cost(found: Hedging, point: Point) -> str:
    amounts = [
        point.extra_tokens and counted(float(f"{point.extra_tokens:.3g}"), "token"),
        point.extra_cost and show_cost(point.extra_cost, found.currency),
    ]
    shown = ", or ".join(amount for amount in amounts if amount)
    return f" (up to {shown} per {PER_REQUESTS:,} requests)" if shown else ""


def _further_out(found: Hedging, now: Point) -> str:
    """Stalls too rare to reach this percentile may still make p99."""
    best = min(found.curve, key=lambda point: point.p99_ms * (1 + point.extra_calls))
    if found.reason == "queue" or found.percentile >= 99:
        return ""
    if best.p99_ms > (1 - 2 * LEAST_GAIN) * now.p99_ms:
        return ""
    return f" It may help p99, from {format_ms(now.p99_ms)} to about {format_ms(best.p99_ms)}."


def hedging_row(found: Hedging) -> dict[str, Any]:
    """Its leading figures are for the delay asked about, else the recommended one, else never."""
    point = found.asked or found.recommended or found.observed
    leading = asdict(point) if point else dict.fromkeys(field.name for field in fields(Point))
    whole = asdict(found)
    return {
        **{name: whole.pop(name) for name in ("action", "step", "metric", "percentile")},
        "observed_ms": found.observed and found.observed.predicted_ms,
        **leading,
        "summary": " ".join(answers(found)),
        "notes": whole.pop("warnings"),
        **{name: value for name, value in whole.items() if name != "asked"},
    }


def curve_rows(found: Hedging) -> tuple[list[str], list[list[str]]]:
    """Headers, and a row for each point."""
    per, now = f" per {PER_REQUESTS:,} requests", found.curve[-1]
    columns: dict[str, Callable[[Point], str]] = {
        "Delay": lambda point: show_delay(point.delay_ms),
        found.label: lambda point: format_ms(point.predicted_ms),
        "95% interval": lambda point: show_interval(point.low_ms, point.high_ms),
    }
    columns.setdefault(found.label_at(50), lambda point: format_ms(point.p50_ms))
    columns.setdefault(found.label_at(99), lambda point: format_ms(point.p99_ms))
    columns["Extra calls"] = lambda point: show_share(point.extra_calls)
    if now.extra_tokens is not None:
        columns["Tokens" + per] = lambda point: f"{float(f'{point.extra_tokens:.3g}'):,.0f}"
    if now.extra_cost is not None:
        title = "Cost" if now.extra_tokens is not None else "Cost" + per
        columns[title] = lambda point: show_cost(point.extra_cost, found.currency)
    return list(columns), [[cell(point) for cell in columns.values()] for point in found.curve]
