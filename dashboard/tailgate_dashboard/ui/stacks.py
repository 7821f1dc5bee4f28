"""The Python stacks sampled in steps that ran past their budgets."""

from collections.abc import Callable

from tailgate_analysis.profiles import BLOCKED_BY, Frame, Sampled, Stacks
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard.markup import Content, Html, heading, join, link, muted, tag
from tailgate_dashboard.ui.bars import percent
from tailgate_dashboard.ui.blocks import footnote
from tailgate_dashboard.ui.flame import flame_graph
from tailgate_dashboard.ui.steps import Palette
from tailgate_dashboard.ui.tables import Cell, Cells, table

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
    listed = stacks.sampled[:_MOST_LISTED]
    longest = max((each.cpu_ms or 0) + (each.wait_ms or 0) for each in listed) or 1

    def zoom(to: Frame | None) -> str:
        return but(stacks=shown.root.label.name, frame=to and to.id)

    def row(each: Sampled) -> Cells:
        name, step, _ = each.root.label
        to = link(but(stacks=name, frame=None), name, stay=True)
        label = [palette.swatch(step), tag("b", name) if each is shown else to]
        pieces = (
            tag(
                kind, style=f"width:{percent((ms or 0) / longest)};background-color:{palette[step]}"
            )
            for kind, ms in (("i", each.cpu_ms), ("i.waiting", each.wait_ms))
        )
        return {
            "Over budget": Cell(
                "name", [label, muted(" whole action") if each.is_action else None]
            ),
            "Calls": f"{each.calls:,}",
            "Sampled": show_value(each.sampled_ms),
            "CPU (solid) and waiting": Cell("wide", tag("div.stack", pieces)),
            "CPU": show_value(each.cpu_ms),
            "Waiting": show_value(each.wait_ms),
            "GC": show_value(each.gc_ms),
            "Loop blocked": show_value(each.loop_blocked_ms),
        }

    rest = len(stacks.sampled) - len(listed)
    return join(
        tag("p.lead", _sentence(shown)),
        flame_graph(shown.root.find(frame), palette, zoom),
        table(map(row, listed)),
        footnote(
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
        words.append(f" was sampled in {counted(sampled.calls, 'call')} of those read.")
    for frame in sampled.root.heaviest()[:1]:
        code = next((above for above in reversed(frame.path) if above.label.origin), frame).label
        share = f" The commonest stack ({frame.own_ms / sampled.root.total_ms:.0%}) ends in "
        words += [share, tag("b", code.name[:120]), code.origin and f" at {code.origin}"]
        is_held_up = any(above.label.name == BLOCKED_BY for above in frame.path)
        words.append(", which held the event loop from outside this call." if is_held_up else ".")
    return words
