"""One request's spans on its timeline."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import show_value
from tailgate_analysis.traces import Bar, Waterfall
from tailgate_budgets import Budget
from tailgate_dashboard.markup import Content, Html, join, muted, tag
from tailgate_dashboard.ui.bars import marker, stretch
from tailgate_dashboard.ui.steps import Palette, estimate_mark
from tailgate_dashboard.ui.verdicts import verdict_chip

MOST_ROWS = 1500

_DEEPEST_INDENT = 14
_TEXT_FOR_DETAILS = 2_000_000  # characters, shared among the rows
_MOST_ATTRIBUTES = 128


def waterfall_chart(
    waterfall: Waterfall,
    budgets: Mapping[str | None, Budget],
    palette: Palette,
    only: str | None = None,
) -> Html:
    """`only` is `critical` or `errors`."""
    request, root = waterfall.request, waterfall.bars[0]
    full_ms = max(request["duration_ms"] + request["paused_ms"], 1e-6) * 1.02
    wanted = [bar for bar in waterfall.bars if bar is root or _is_wanted(bar, only)]
    shown = most_important(wanted, MOST_ROWS)
    marks = _budget_marks(waterfall.bars, budgets)
    ttft = request["ttft_ms"]
    token = None if ttft is None else marker("i.token", ttft / full_ms)
    room = _TEXT_FOR_DETAILS // len(shown)
    rows = [
        tag(
            "details.span",
            tag(
                "summary",
                _name(bar, palette),
                _duration(bar, marks.get(id(bar))),
                tag("div.track", _drawn(bar, marks.get(id(bar)), palette, full_ms), token),
            ),
            _details(bar, room),
        )
        for bar in shown
    ]
    left_out = f"Showing the {len(shown):,} most important of {len(wanted):,} rows; "
    hint = (
        tag("p.muted", left_out, "trace(id) in SQL has all.") if len(shown) < len(wanted) else None
    )
    return tag("div.waterfall", _axis(full_ms, ttft), rows, hint)


def duration_budgets(traffic: Traffic, action: str) -> dict[str | None, Budget]:
    """The first of each step, and the action's under None. Half of all may exceed a median's."""
    lines = reversed(traffic.budgets.of(action))
    return {
        line.step: line
        for line in lines
        if line.metric == "duration" and (line.percentile or 0) > 50
    }


def status_chip(status: str, rejected: bool = False) -> Html:
    if rejected:
        return verdict_chip("no_data", "rejected")
    if status == "ok":
        return muted("ok")
    return verdict_chip("breach" if status == "error" else "no_data", status)


def _is_wanted(bar: Bar, only: str | None) -> bool:
    return {"critical": bool(bar.critical), "errors": _failed(bar)}.get(only or "", True)


def _failed(bar: Bar) -> bool:
    return bar.span is not None and bar.span["status"] != "ok"


def most_important(bars: list[Bar], most: int) -> list[Bar]:
    """The root, the failures, then those with the most critical time; in their own order."""
    ranked = sorted(bars, key=lambda bar: (bar.depth > 0, not _failed(bar), -bar.critical_ms))
    kept = set(map(id, ranked[:most]))
    return [bar for bar in bars if id(bar) in kept]


def _budget_marks(bars: list[Bar], budgets: Mapping[str | None, Budget]) -> dict[int, Budget]:
    """A step's budget covers all its calls, so it is drawn only where there was just one."""
    entries, above = [], list[str]()
    for bar in bars:
        del above[bar.depth :]
        if bar.depth and bar.step not in above:
            entries.append(bar)
        above.append(bar.step)
    calls = Counter(bar.step for bar in entries)
    steps = {id(bar): bar.step for bar in entries if calls[bar.step] == 1} | {id(bars[0]): None}
    return {key: budgets[step] for key, step in steps.items() if step in budgets}


def _axis(full_ms: float, ttft: float | None) -> Html:
    unit = 10 ** math.floor(math.log10(full_ms / 7))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if full_ms / (unit * factor) <= 7)
    ticks = [
        marker("span.tick", place * gap / full_ms, show_value(place * gap))
        for place in range(math.ceil(full_ms * 0.94 / gap))
    ]
    if ttft is not None:
        side = "before" if ttft > full_ms / 2 else "after"
        ticks.append(marker(f"span.flag.{side}", ttft / full_ms, f"first token {show_value(ttft)}"))
    return tag("div.axis", muted("Span"), tag("span.number.muted", "Duration"), tag("div", ticks))


def _name(bar: Bar, palette: Palette) -> Html:
    return tag(
        "span.label",
        palette.swatch(bar.step),
        tag("span.clipped", bar.name, muted(" ", bar.step) if _adds_step(bar) else None),
        estimate_mark(bar.estimate),
        status_chip(bar.span["status"]) if bar.span and _failed(bar) else None,
        style=f"padding-left:{min(bar.depth, _DEEPEST_INDENT) * 12}px",
        title=bar.name,
    )


def _adds_step(bar: Bar) -> bool:
    return bar.depth > 0 and bar.step != bar.name


def _duration(bar: Bar, budget: Budget | None) -> Html:
    ms = bar.end_ms - bar.start_ms
    if budget is None:
        return tag("span.number", show_value(ms))
    value = tag("b.ink.breach", "▲ ", show_value(ms)) if ms > budget.target else show_value(ms)
    return tag("span.number", value, muted(f" of {show_value(budget.target)}"))


def _drawn(bar: Bar, budget: Budget | None, palette: Palette, full_ms: float) -> Html:
    def piece(kind: str, start: float, end: float) -> Html:
        place = stretch(start / full_ms, end / full_ms)
        return tag(kind, style=f"{place};background-color:{palette[bar.step]}")

    critical = "i.critical.hatched" if bar.estimate else "i.critical"
    pieces = [piece("i.whole", bar.start_ms, bar.end_ms)]
    pieces += [piece(critical, start, end) for start, end in bar.critical]
    if budget and (limit := (bar.start_ms + budget.target) / full_ms) <= 1:
        words = f"{budget.label} budget {show_value(budget.target)}"
        pieces.append(marker("i.ceiling", limit, title=words))
    return join(pieces)


def _details(bar: Bar, room: int) -> Html:
    span = bar.span or {}
    facts: list[tuple[str, Any]] = [
        ("error", span.get("status_message")),
        ("name", bar.name),
        ("step", bar.step),
        ("starts at", show_value(bar.start_ms)),
        ("on the critical path", show_value(bar.critical_ms)),
        ("service", span.get("service")),
        ("span id", bar.span_id),
        ("clock moved by", (shift := span.get("clock_shift_ms") or None) and show_value(shift)),
        *json.loads(span.get("attributes") or "{}").items(),
        *(fact for event in json.loads(span.get("events") or "[]") for fact in _of_event(event)),
    ]
    known = [(key, value) for key, value in facts if value not in (None, "")]
    longest = min(max(room // len(known), 120), 8000)
    pairs = [
        (tag("dt", cut(key, 200)), tag("dd", _shown(value, longest)))
        for key, value in known[:_MOST_ATTRIBUTES]
    ]
    more = len(known) - _MOST_ATTRIBUTES
    return tag("dl", pairs, tag("dt", f"and {more:,} more") if more > 0 else None)


def _of_event(event: dict[str, Any]) -> list[tuple[str, Any]]:
    return [("event", event.get("name")), *(event.get("attributes") or {}).items()]


def _shown(value: Any, longest: int) -> Content:
    if not (isinstance(value, str) and "\n" in value.strip()):
        return cut(value, longest)
    if len(value) > longest:  # a traceback has its cause at the end
        value = f"{value[: longest // 2]}\n… ({len(value):,} characters)\n{value[-longest // 2 :]}"
    return tag("pre", value)


def cut(value: Any, longest: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"
