"""Flame graphs, and the tables that list their paths."""

from collections.abc import Callable, Iterator

from tailgate_analysis.profiles.frames import Difference, Frame
from tailgate_analysis.wording import counted, show_change, show_value
from tailgate_dashboard.drawing.breakdown import Part, stack
from tailgate_dashboard.drawing.colours import Palette, estimate_mark
from tailgate_dashboard.drawing.markup import Content, Html, join, muted, stretch, table, tag

Zoom = Callable[[Frame | None], str]  # the link to a frame, or to the whole

MOST_LEVELS = 24

_NARROWEST = 0.004  # of the graph's width
_NARROWEST_WITH_WORDS = 0.025
_SMALLEST_CHANGE = 0.01  # of the graph's time; less is drawn as unchanged
_ROW_PX = 26
_CRUMBS = 6
_ARROWS = {"slower": "▲ ", "faster": "▼ ", "same": ""}


def flame_graph(top: Frame, palette: Palette, zoom: Zoom, sides: Difference | None = None) -> Html:
    """`top` fills the width. Callers stand above what they call."""
    full_ms = top.total_ms or 1
    laid_out = list(_laid_out(top, 0, 0, full_ms))
    largest = max(abs(sides.change_ms(frame)) for frame in top.walk()) if sides else 0
    boxes = []
    for frames, level, start_ms in laid_out:
        frame, ms = frames[0], sum(frame.total_ms for frame in frames)
        place = f"top:{level * _ROW_PX}px;{stretch(start_ms / full_ms, (start_ms + ms) / full_ms)}"
        if len(frames) > 1 or level == MOST_LEVELS:
            kind, target = "a.folded", frame.parent
            name = "deeper calls" if level == MOST_LEVELS else counted(len(frames), "narrow path")
            value, title = show_value(ms), f"{name}: {show_value(ms)}"
            if sides:
                value = show_change(sum(map(sides.change_ms, frames)))
                title = f"{name}: {value}"
        elif sides:
            change, target = sides.change_ms(frame), frame
            way = "same" if abs(change) < _SMALLEST_CHANGE * full_ms else _way(change)
            kind, name, value = f"a.{way}", _ARROWS[way] + _name(frame), show_change(change)
            place += f";--step:{palette[frame.label.step]}"
            place += f";--strength:{16 + 36 * abs(change) / (largest or 1):.0f}%"
            before, after = (show_value(side.total_ms) for side in sides.sides[frame])
            title = f"{_identity(frame)}\n{before} → {after} ({show_change(change)})"
        else:
            kind, target, name = "a.hatched" if frame.estimate else "a", frame, _name(frame)
            value = "≈" * frame.estimate + show_value(ms)
            if frame.label.name.startswith("(") and not frame.label.origin:
                kind = "a.remark"
            place += f";--step:{palette[frame.label.step]}"
            title = f"{_identity(frame)}\n{value}, {ms / full_ms:.1%}"
            title += f"; {show_value(frame.own_ms)} of its own"
        words = [tag("span.clipped", name), tag("b", value)]
        boxes.append(
            tag(
                kind,
                words if ms / full_ms >= _NARROWEST_WITH_WORDS else None,
                href=zoom(target if target and target.parent else None),
                style=place,
                title=title,
                aria_label=f"{name} {value}",
                data_stay="",
            )
        )
    height = (max(level for _, level, _ in laid_out) + 1) * _ROW_PX
    return join(_crumbs(top, zoom), tag("div.flame", boxes, style=f"height:{height}px"))


def path_table(frames: list[Frame], top: Frame, palette: Palette, zoom: Zoom) -> Html:
    columns = {"Path": "trail", "Step": "name", "Own time": "wide", "Mean": "number"}
    columns |= {"Share": "number", "Calls a request": "number"}
    rows: list[list[Content]] = [
        [
            _trail(frame, zoom),
            palette.label(frame.label.step, frame.estimate),
            stack([_part(frame, palette)], frames[0].own_ms),
            tag("b", show_value(frame.own_ms)),
            f"{frame.own_ms / top.total_ms:.1%}",
            _calls(frame),
        ]
        for frame in frames
    ]
    return table(columns, rows)


def change_table(frames: list[Frame], sides: Difference, palette: Palette, zoom: Zoom) -> Html:
    columns = {"Path": "trail", "Step": "name", "Baseline": "number", "Candidate": "number"}
    columns |= {"Change": "number", "Calls a request": "number"}
    rows: list[list[Content]] = []
    for frame in frames:
        change, pair = sides.own_change_ms(frame), sides.sides[frame]
        rows.append(
            [
                _trail(frame, zoom),
                palette.label(frame.label.step, frame.estimate),
                *(show_value(side.own_ms) if side.calls else muted("absent") for side in pair),
                tag("b", _ARROWS[_way(change)], show_change(change)),
                " → ".join(dict.fromkeys(map(_calls, pair))),
            ]
        )
    return table(columns, rows)


def named(frame: Frame) -> Html:
    """For a sentence."""
    if frame.parent is None:
        return join(tag("b", _short(frame)), " itself")
    caller = [" in ", _short(frame.parent)] if frame.parent.parent else None
    return join(tag("b", _short(frame)), estimate_mark(frame.estimate), caller)


def _way(change_ms: float) -> str:
    return "slower" if change_ms > 0 else "faster"


def _laid_out(
    frame: Frame, level: int, start_ms: float, full_ms: float
) -> Iterator[tuple[list[Frame], int, float]]:
    """Each box's frames, level and start. What is too narrow or too deep shares a box."""
    yield [frame], level, start_ms
    folded = []
    for child in frame.below():
        if child.total_ms < _NARROWEST * full_ms or level + 1 == MOST_LEVELS:
            folded.append(child)
        else:
            yield from _laid_out(child, level + 1, start_ms, full_ms)
            start_ms += child.total_ms
    if sum(child.total_ms for child in folded) > _NARROWEST * full_ms / 4:
        yield folded, level + 1, start_ms


def _crumbs(top: Frame, zoom: Zoom) -> Html | None:
    if top.parent is None:
        return None
    root, *between, _ = top.path
    links = [
        [tag("a", _short(frame), href=zoom(frame), data_stay=""), muted("›")]
        for frame in between[-_CRUMBS:]
    ]
    whole = tag("a", "← ", _short(root), href=zoom(None), data_stay="")
    skipped = muted("… ›") if len(between) > _CRUMBS else None
    return tag("div.crumbs", whole, muted("›"), skipped, links, tag("b", _short(top)))


def _trail(frame: Frame, zoom: Zoom) -> Html:
    callers = [_short(above) for above in frame.path[1:-1]]
    return tag(
        "div.clipped",
        tag("a", _name(frame), href=zoom(frame if frame.parent else None)),
        muted(" in ", " › ".join(callers[-2:])) if callers else None,
        None if frame.parent else muted(" outside any span below it"),
        title=" › ".join([*callers, _identity(frame)]),
    )


def _name(frame: Frame) -> str:
    """With its service where that differs from its caller's; a function's file always does."""
    origin, above = frame.label.origin, frame.parent.label.origin if frame.parent else ""
    is_news = origin != above and (above or ":" in origin)
    return _short(frame) + " ↻" * frame.recursive + (f" · {origin}" if origin and is_news else "")


def _short(frame: Frame) -> str:
    name = frame.label.name
    return name if len(name) <= 120 else f"{name[:120]}…"


def _identity(frame: Frame) -> str:
    name, step, origin = frame.label
    facts = [name[:400], origin, step != name and f"step {step}", frame.recursive and "recursive"]
    return " · ".join(fact for fact in facts if fact)


def _part(frame: Frame, palette: Palette) -> Part:
    return Part(frame.label.step, frame.own_ms, palette[frame.label.step], frame.estimate)


def _calls(frame: Frame) -> str:
    return f"{frame.calls:,.0f}" if frame.calls >= 10 else f"{frame.calls:.2g}"
