"""The Python stacks sampled in steps that ran past their budgets."""

from collections.abc import Callable

from tailgate_analysis.profiles import BLOCKED_BY, Sampled, Stacks
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.flame import flame_graph
from tailgate_dashboard.drawing.markup import (
    Content,
    Html,
    heading,
    join,
    muted,
    percent,
    table,
    tag,
)

_MOST_LISTED = 20


def stacks_heading(simulated: bool, release: str | None = None) -> Html:
    whose = f" in {release}" if release else ""
    key = f"What the code was doing{whose} once a step had passed its budget."
    return heading(
        "Python stacks", [tag("span.chip.unclear", "simulated"), " ", key] if simulated else key
    )


def sampled_stacks(
    stacks: Stacks, step: str | None, frame: str | None, palette: Palette, but: Callable[..., str]
) -> Html:
    """The stacks of `step`, or of the one that overran most. `but` links to another view."""
    shown = next((s for s in stacks.sampled if s.root.label.name == step), stacks.sampled[0])
    name = shown.root.label.name
    graph = flame_graph(
        shown.root.find(frame), palette, lambda to: but(stacks=name, frame=to and to.id)
    )
    columns = {"Over budget": "name", "Calls": "number", "Sampled": "number"}
    columns |= {"CPU (solid) and waiting": "wide", "CPU": "number", "Waiting": "number"}
    columns |= {"GC": "number", "Loop blocked": "number"}
    listed = stacks.sampled[:_MOST_LISTED]
    longest = max((each.cpu_ms or 0) + (each.wait_ms or 0) for each in listed) or 1
    rows = [_row(each, each is shown, longest, palette, but) for each in listed]
    rest = len(stacks.sampled) - len(listed)
    return join(
        tag("p.gist", _sentence(shown)),
        graph,
        table(columns, rows),
        tag(
            "div.aside.muted",
            "Means over the sampled calls. GC and a blocked loop overlap CPU and waiting.",
            f" {counted(rest, 'smaller step')} not listed." if rest else None,
            " From a part of these requests." if stacks.is_part else None,
        ),
    )


def _sentence(sampled: Sampled) -> Content:
    words: list[Content] = ["Past its budget, ", tag("b", sampled.root.label.name[:120])]
    cpu, wait = sampled.cpu_ms or 0, sampled.wait_ms or 0
    if cpu + wait:
        doing = "on the CPU" if cpu > wait else "waiting"
        words.append(f" spent {max(cpu, wait) / (cpu + wait):.0%} of its time {doing}.")
    else:
        words.append(f" was sampled in {counted(sampled.calls, 'call')}.")
    for frame in sampled.root.heaviest()[:1]:
        code = next((above for above in reversed(frame.path) if above.label.origin), frame).label
        share = f" The commonest stack ({frame.own_ms / sampled.root.total_ms:.0%}) ends in "
        words += [share, tag("b", code.name[:120]), code.origin and f" at {code.origin}"]
        is_held_up = any(above.label.name == BLOCKED_BY for above in frame.path)
        words.append(", which held the event loop from outside this call." if is_held_up else ".")
    return words


def _row(
    sampled: Sampled, is_shown: bool, longest: float, palette: Palette, but: Callable[..., str]
) -> list[Content]:
    name, step, _ = sampled.root.label
    href = but(stacks=name, frame=None)
    pieces = [
        tag(kind, style=f"width:{percent((ms or 0) / longest)};background-color:{palette[step]}")
        for kind, ms in (("i", sampled.cpu_ms), ("i.waiting", sampled.wait_ms))
    ]
    return [
        [
            palette.swatch(step),
            tag("b", name) if is_shown else tag("a", name, href=href, data_stay=""),
            muted(" whole action") if sampled.is_action else None,
        ],
        f"{sampled.calls:,}",
        show_value(sampled.sampled_ms),
        tag("div.stack", pieces),
        *map(show_value, (sampled.cpu_ms, sampled.wait_ms, sampled.gc_ms, sampled.loop_blocked_ms)),
    ]
