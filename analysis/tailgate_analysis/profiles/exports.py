"""Profiles as files for speedscope, and for Perfetto in Chrome's trace event format."""

import json
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from tailgate_analysis.profiles.frames import Frame, Label
from tailgate_analysis.traces import Bar, Waterfall

Event = dict[str, Any]


def speedscope(title: str, trees: Mapping[str, Frame]) -> str:
    numbers: dict[Label, int] = {}
    profiles = []
    for name, root in trees.items():
        frames = [frame for frame in root.walk() if frame.own_ms > 0]
        samples = [[numbers.setdefault(f.label, len(numbers)) for f in at.path] for at in frames]
        profiles.append(
            {"type": "sampled", "name": name, "unit": "milliseconds"}
            | {"startValue": 0, "endValue": root.total_ms}
            | {"samples": samples, "weights": [frame.own_ms for frame in frames]}
        )
    shared = [{"name": at.name} | ({"file": at.origin} if at.origin else {}) for at in numbers]
    return json.dumps(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": title,
            "exporter": "tailgate",
            "shared": {"frames": shared},
            "profiles": profiles,
        }
    )


def perfetto(title: str, trees: Mapping[str, Frame], request: Waterfall | None = None) -> str:
    """Each tree is a track. A single request also has its spans as they ran."""
    events = [_naming("process_name", 1, 0, title)]
    for track, (name, root) in enumerate(trees.items(), 10):
        events += [_naming("thread_name", 1, track, name), *_stacked(root, 0, track)]
    if request and request.bars:
        events += _timeline(request.bars, 10 + len(trees))
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def _stacked(frame: Frame, start_ms: float, track: int, limit_ms: float = 1e15) -> Iterator[Event]:
    end_ms = min(start_ms + frame.total_ms, limit_ms)
    facts = {"own_ms": frame.own_ms, "origin": frame.label.origin}
    yield _slice(frame.label, 1, track, min(start_ms, end_ms), end_ms, facts)
    for child in frame.below():
        yield from _stacked(child, start_ms, track, end_ms)
        start_ms += child.total_ms


def _timeline(bars: list[Bar], first_track: int) -> Iterator[Event]:
    """Slices on a track must nest, so a span beside a running sibling goes to another track."""
    yield _naming("process_name", 2, 0, "Spans as they ran")
    zero_ms = min(bar.start_ms for bar in bars)
    parents, above = {}, list[Bar]()
    for bar in bars:
        del above[bar.depth :]
        parents[id(bar)] = above[-1] if above else None
        above.append(bar)
    tracks: list[list[Bar]] = []  # the bars that are open on each
    for bar in sorted(bars, key=lambda bar: (round(bar.start_ms, 6), bar.depth)):
        for lane in count():
            if lane == len(tracks):
                tracks.append([])
                yield _naming("thread_name", 2, first_track + lane, f"Lane {lane + 1}")
            open_ = tracks[lane]
            while open_ and open_[-1].end_ms <= bar.start_ms + 1e-6:
                open_.pop()
            top = open_[-1] if open_ else None
            if top is None or (top is parents[id(bar)] and bar.end_ms <= top.end_ms + 1e-6):
                break
        open_.append(bar)
        span = bar.span or {}
        facts = {"critical_ms": bar.critical_ms, "span_id": bar.span_id}
        facts |= {key: span[key] for key in ("service", "status") if key in span}
        times = bar.start_ms - zero_ms, bar.end_ms - zero_ms
        yield _slice(Label(bar.name, bar.step), 2, first_track + lane, *times, facts)


def _slice(
    label: Label, process: int, track: int, start_ms: float, end_ms: float, facts: Event
) -> Event:
    # Whole nanoseconds first, so that ends which meet also round alike.
    start_us, end_us = (round(ms * 1e6) // 1000 for ms in (start_ms, end_ms))
    place = {"pid": process, "tid": track, "ts": start_us, "dur": end_us - start_us}
    return {"ph": "X", "name": label.name, "cat": label.step, **place, "args": facts}


def _naming(kind: str, process: int, track: int, name: str) -> Event:
    return {"ph": "M", "name": kind, "pid": process, "tid": track, "args": {"name": name}}
