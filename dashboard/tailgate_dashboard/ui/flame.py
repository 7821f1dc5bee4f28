"""Flame graphs, and the tables that list their paths."""

from collections.abc import Callable
from itertools import groupby

from tailgate_analysis.profiles import Difference, Frame
from tailgate_analysis.text import show_change, show_value
from tailgate_dashboard.markup import Html, join, link, muted, tag
from tailgate_dashboard.ui.bars import stretch
from tailgate_dashboard.ui.breakdown import Part, stack
from tailgate_dashboard.ui.flame_layout import flame_boxes
from tailgate_dashboard.ui.steps import FOLDED, Palette, estimate_mark
from tailgate_dashboard.ui.tables import Cell, Cells, table

Zoom = Callable[[Frame | None], str]  # the link to a frame, or to the whole

_NARROWEST_WITH_WORDS = 0.025  # of the graph's width
_SMALLEST_CHANGE = 0.01  # of the graph's time; less is drawn as unchanged
_ROW_PX = 26
_CRUMBS = 6
_ARROWS = {"slower": "▲ ", "faster": "▼ ", "same": ""}


def flame_graph(top: Frame, palette: Palette, zoom: Zoom, sides: Difference | None = None) -> Html:
    """`top` fills the width. Callers stand above what they call."""
    full_ms = top.total_ms
    if not full_ms:
        return Html()
    boxes = list(flame_boxes(top))
    largest = max(abs(sides.change_ms(frame)) for frame in top.walk()) if sides else 0
    drawn = []
    for box in boxes:
        frame, share = box.frames[0], box.ms / full_ms
        name, identity = box.summary or _name(frame), box.summary or _identity(frame)
        start = box.start_ms / full_ms
        style = f"top:{box.level * _ROW_PX}px;{stretch(start, start + share)}"
        style += f";--step:{palette[box.step] if box.step else FOLDED}"
        is_remark = frame.label.name.startswith("(") and not frame.label.origin
        kinds = [
            "a",
            "folded" if box.summary else "",
            "remark" if is_remark or not box.step else "",
        ]
        if sides:
            before, after = (sum(sides.sides[f][n].total_ms for f in box.frames) for n in (0, 1))
            change = after - before
            way = "same" if abs(change) < _SMALLEST_CHANGE * full_ms else _way(change)
            kinds.append(way)
            name, value = _ARROWS[way] + name, show_change(change)
            style += f";--strength:{16 + 36 * min(abs(change) / (largest or 1), 1):.0f}%"
            facts = f"{show_value(before)} → {show_value(after)} ({value})"
        else:
            kinds.append("hatched" if frame.estimate else "")
            value = ("≈" if frame.estimate else "") + show_value(box.ms)
            facts = f"{value}, {share:.1%}"
            facts += "" if box.summary else f"; {show_value(frame.own_ms)} of its own"
        words = [tag("span.clipped", name), tag("b", value)]
        drawn.append(
            tag(
                ".".join(filter(None, kinds)),
                words if share >= _NARROWEST_WITH_WORDS else None,
                href=zoom(box.leads_to if box.leads_to.parent else None),
                style=style,
                title=f"{identity}\n{facts}",
                aria_label=f"{name} {value}",
                data_stay="",
            )
        )
    height = (max(box.level for box in boxes) + 1) * _ROW_PX
    return join(_crumbs(top, zoom), tag("div.flame", drawn, style=f"height:{height}px"))


def path_table(frames: list[Frame], top: Frame, palette: Palette, zoom: Zoom) -> Html:
    def row(frame: Frame) -> Cells:
        own = Part(frame.label.step, frame.own_ms, palette[frame.label.step], frame.estimate)
        return {
            **_path_cells(frame, palette, zoom),
            "Own time": Cell("wide", stack([own], frames[0].own_ms)),
            "Mean": tag("b", show_value(frame.own_ms)),
            "Share": f"{frame.own_ms / top.total_ms:.1%}",
            "Calls a request": _calls(frame),
        }

    return table(map(row, frames))


def change_table(frames: list[Frame], sides: Difference, palette: Palette, zoom: Zoom) -> Html:
    def row(frame: Frame) -> Cells:
        change, pair = sides.own_change_ms(frame), sides.sides[frame]
        before, after = (
            show_value(side.own_ms) if side.calls else muted("absent") for side in pair
        )
        return {
            **_path_cells(frame, palette, zoom),
            "Baseline": before,
            "Candidate": after,
            "Change": tag("b", _ARROWS[_way(change)], show_change(change)),
            "Calls a request": " → ".join(dict.fromkeys(map(_calls, pair))),
        }

    return table(map(row, frames))


def frame_in_words(frame: Frame) -> Html:
    """For a sentence."""
    if frame.parent is None:
        return join(tag("b", _short(frame)), " itself")
    caller = [[" in ", name] for name in _callers(frame)[-1:]]
    return join(tag("b", _short(frame)), estimate_mark(frame.estimate), caller)


def _way(change_ms: float) -> str:
    return "slower" if change_ms > 0 else "faster"


def _crumbs(top: Frame, zoom: Zoom) -> Html | None:
    if top.parent is None:
        return None
    root, *between, _ = top.path
    links = [
        [link(zoom(frame), _short(frame), stay=True), muted("›")] for frame in between[-_CRUMBS:]
    ]
    whole = link(zoom(None), "← ", _short(root), stay=True)
    skipped = muted("… ›") if len(between) > _CRUMBS else None
    return tag("div.crumbs", whole, muted("›"), skipped, links, tag("b", _short(top)))


def _path_cells(frame: Frame, palette: Palette, zoom: Zoom) -> Cells:
    callers = _callers(frame)
    path = tag(
        "div.clipped",
        link(zoom(frame if frame.parent else None), _name(frame)),
        muted(" in ", " › ".join(callers[-2:])) if callers else None,
        None if frame.parent else muted(" outside any span below it"),
        title=" › ".join([*callers, _identity(frame)]),
    )
    step = palette.label(frame.label.step, frame.estimate)
    return {"Path": Cell("path", path), "Step": Cell("name", step)}


def _callers(frame: Frame) -> list[str]:
    """A remote call's two spans often share a name, which is said once."""
    return [name for name, _ in groupby(map(_short, frame.path[1:]))][:-1]


def _name(frame: Frame) -> str:
    """With its service where that differs from its caller's; a function's file always does."""
    origin, above = frame.label.origin, frame.parent.label.origin if frame.parent else ""
    is_news = origin != above and (above or ":" in origin)
    name = f"{_short(frame)} ↻" if frame.recursive else _short(frame)
    return f"{name} · {origin}" if origin and is_news else name


def _short(frame: Frame) -> str:
    name = frame.label.name
    return name if len(name) <= 120 else f"{name[:120]}…"


def _identity(frame: Frame) -> str:
    name, step, origin = frame.label
    facts = [name[:400], origin, step != name and f"step {step}", frame.recursive and "recursive"]
    return " · ".join(fact for fact in facts if fact)


def _calls(frame: Frame) -> str:
    return f"{frame.calls:,.0f}" if frame.calls >= 10 else f"{frame.calls:.2g}"
