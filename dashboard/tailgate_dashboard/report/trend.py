"""Percentiles over time as SVG, which needs no script."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from tailgate_analysis.explain import Series
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.markup import Content, Html, tag

_WIDTH, _HEIGHT = 1100, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 970, 26, 212
_TIME_TICKS = 8
_DAY = timedelta(days=1)
_LETTER = 7
_LINE = 14
_LONGEST_RELEASE = 18
_INKS = ("var(--muted)", "var(--blue)", "var(--amber)", "var(--green)")


@dataclass(frozen=True)
class _Frame:
    since: datetime
    until: datetime
    top_ms: float

    def x(self, moment: datetime) -> float:
        return _LEFT + (moment - self.since) / (self.until - self.since) * (_RIGHT - _LEFT)

    def y(self, ms: float) -> float:
        return _BOTTOM - ms / self.top_ms * (_BOTTOM - _TOP)


def trend(
    series: Series,
    ceilings: Mapping[float, float],
    releases: Sequence[tuple[str, datetime]],
    onsets: Sequence[datetime],
) -> Html:
    """`series` has at least one value."""
    values = [ms for line in series.values.values() for ms in line if ms is not None]
    top_ms = max(*values, *ceilings.values(), 1e-6) * 1.05
    frame = _Frame(series.starts[0], series.starts[-1] + series.width, top_ms)
    drawn: list[Content] = [_grid(frame), _times(series, frame), _releases(releases, frame)]
    labels = []
    for number, (rank, line) in enumerate(series.values.items()):
        ink = _INKS[number % len(_INKS)]
        drawn.append(tag("g.series", _line(series, rank, frame), style=f"color:{ink}"))
        last = next(ms for ms in reversed(line) if ms is not None)
        labels.append((frame.y(last), percentile_key(rank), ink))
    for rank, ms in ceilings.items():
        drawn.append(_path("budget", f"M{_LEFT} {frame.y(ms):.1f}H{_RIGHT}"))
        words = f"{percentile_key(rank)} budget {show_value(ms)}"
        labels.append((frame.y(ms), words, "var(--ink)"))
    drawn += [
        _text("onset", frame.x(onset), _BOTTOM + 4, "▲") for onset in onsets if onset >= frame.since
    ]
    words = f"{', '.join(map(percentile_key, series.values))} over time"
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    return tag("svg.over-time", drawn, _apart(labels), viewBox=box, role="img", aria_label=words)


def _line(series: Series, rank: float, frame: _Frame) -> Content:
    """It breaks where there was no traffic; a dot keeps a lone value visible."""
    moves, dots, pen = [], [], "M"
    for moment, ms, count in zip(series.middles, series.values[rank], series.requests, strict=True):
        if ms is not None:
            x, y = f"{frame.x(moment):.1f}", f"{frame.y(ms):.1f}"
            moves.append(f"{pen}{x} {y}")
            words = f"{moment:%Y-%m-%d %H:%M} UTC: {show_value(ms)}, {counted(count, 'request')}"
            dots.append(tag("circle", tag("title", words), cx=x, cy=y, r="2"))
        pen = "M" if ms is None else "L"
    return tag("path", d="".join(moves)), dots


def _grid(frame: _Frame) -> Iterator[Html]:
    unit = 10 ** math.floor(math.log10(frame.top_ms / 5))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if frame.top_ms / (unit * factor) <= 5)
    for place in range(math.ceil(frame.top_ms / gap)):
        y = frame.y(place * gap)
        yield _path("grid", f"M{_LEFT} {y:.1f}H{_RIGHT}")
        yield _text("level", _LEFT - 8, y + 4, show_value(place * gap))


def _times(series: Series, frame: _Frame) -> Iterator[Html]:
    clock = "%H:%M:%S" if series.width < timedelta(minutes=1) else "%H:%M"
    day = None
    least = math.ceil(len(series.starts) / _TIME_TICKS)
    midnight = series.starts[0].replace(hour=0, minute=0, second=0)
    gaps = (series.width * buckets for buckets in range(least, 2 * least + 1))
    gap = next((gap for gap in gaps if not _DAY % gap or not gap % _DAY), series.width * least)
    for moment in (start for start in series.starts if not (start - midnight) % gap):
        words = f"{moment:{clock}}" if moment.date() == day else f"{moment:%b %d, {clock}}"
        day = moment.date()
        yield _path("grid", f"M{frame.x(moment):.1f} {_BOTTOM}v6")
        yield _text("time", frame.x(moment), _BOTTOM + 22, words)


def _releases(releases: Sequence[tuple[str, datetime]], frame: _Frame) -> Iterator[Html]:
    """Where names would overlap, the newer one is shown."""
    free_until = float(_WIDTH)
    for name, moment in reversed(releases):
        x = frame.x(moment)
        yield _path("release", f"M{x:.1f} {_TOP - 16}V{_BOTTOM}", tag("title", name))
        short = name if len(name) <= _LONGEST_RELEASE else f"{name[:_LONGEST_RELEASE]}…"
        if x + len(short) * _LETTER < free_until:
            yield _text("name", x + 4, _TOP - 6, short)
            free_until = x - 4


def _apart(labels: list[tuple[float, str, str]]) -> Iterator[Html]:
    """At the right edge, each moved up as far as it must be to clear the one below."""
    floor = float(_BOTTOM)
    for y, words, ink in sorted(labels, reverse=True):
        y = min(y, floor)
        floor = y - _LINE
        yield tag("text", words, x=str(_RIGHT + 8), y=f"{y + 4:.1f}", style=f"fill:{ink}")


def _path(kind: str, moves: str, title: Html | None = None) -> Html:
    return tag(f"path.{kind}", title, d=moves)


def _text(kind: str, x: float, y: float, words: str) -> Html:
    return tag(f"text.{kind}", words, x=f"{x:.1f}", y=f"{y:.1f}")
