"""Critical time, stacked by step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from tailgate_analysis.text import counted, show_value
from tailgate_analysis.traces import Request
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.markup import Html, link, muted, tag
from tailgate_dashboard.ui.bars import marker, percent
from tailgate_dashboard.ui.steps import FOLDED, Palette, estimate_mark, meaning

MOST_STEPS = 10

_TOO_SHORT_TO_READ = 0.15  # such a bar has its largest steps written beside it
_WIDTH_OF_A_LETTER = 0.008  # as a share of the track, on a narrow screen


@dataclass(frozen=True)
class Part:
    name: str
    ms: float
    colour: str
    estimate: bool = False


def largest(times: Mapping[str, float], most: int = MOST_STEPS) -> set[str]:
    """The steps to show by name. One alone is never folded."""
    ranked = sorted(times, key=lambda step: -times[step])
    return set(ranked if len(ranked) <= most + 1 else ranked[:most])


def parts(
    times: Mapping[str, float],
    palette: Palette,
    estimated: bool = False,
    kept: set[str] | None = None,
) -> list[Part]:
    kept = largest(times) if kept is None else kept
    named = [
        Part(step, ms, palette[step], estimated and step == "prefill")
        for step, ms in times.items()
        if step in kept
    ]
    rest = [ms for step, ms in times.items() if step not in kept]
    return named + ([Part(counted(len(rest), "smaller step"), sum(rest), FOLDED)] if rest else [])


def parts_at(rows: pl.DataFrame, palette: Palette, kept: set[str] | None = None) -> list[Part]:
    """`rows` are one percentile's, from `Traffic.breakdown`."""
    times = dict(rows.select("step", "critical_ms").rows())
    return parts(times, palette, bool(rows["estimate"].any()), kept)


def request_parts(request: Request, palette: Palette) -> list[Part]:
    return parts(request["steps"], palette, request["phase_source"] == "client")


def stack(stacked: list[Part], full_ms: float | None = None, labelled: bool = False) -> Html:
    """`full_ms` is the time that fills the track."""
    total = sum(part.ms for part in stacked) or 1
    segments = []
    for part in stacked:
        share, value = part.ms / (full_ms or total), _value(part)
        fits = labelled and (len(value) + 1) * _WIDTH_OF_A_LETTER < share
        segments.append(
            tag(
                "i.hatched" if part.estimate else "i",
                [tag("span.clipped", part.name), value] if fits else None,
                style=f"width:{percent(share)};background-color:{part.colour}",
                title=f"{part.name}: {value}, {part.ms / total:.0%}",
            )
        )
    return tag("div.stack.tall" if labelled else "div.stack", segments)


def leading(stacked: list[Part], most: int = 3) -> Html:
    """The largest parts in words."""
    ranked = sorted(stacked, key=lambda part: -part.ms)[:most]
    return tag("div.legend", (_entry(part, muted(" ", _value(part))) for part in ranked))


def stacked_breakdown(
    breakdown: pl.DataFrame,
    ceilings: Mapping[float, float],
    palette: Palette,
    examples: Mapping[float, str] | None = None,
) -> Html:
    """A bar for each percentile on one scale, with its own ceiling and a link to an example."""
    kept = largest(dict(breakdown.group_by("step").agg(pl.col("share").max()).sort("step").rows()))
    groups = breakdown.partition_by("percentile")
    full_ms = 1.03 * max(*(float(g["critical_ms"].sum()) for g in groups), *ceilings.values(), 1e-9)
    rows = []
    legend: dict[str | None, Part] = {}
    for group in groups:
        rank, stacked = group["percentile"][0], parts_at(group, palette, kept)
        legend |= {part.name if part.name in kept else None: part for part in stacked}
        href = (examples or {}).get(rank)
        total = float(group["critical_ms"].sum())
        words = leading(stacked) if total < _TOO_SHORT_TO_READ * full_ms else None
        track = stack(stacked, full_ms, True), words, _ceiling(ceilings, rank, full_ms)
        rows.append(
            tag(
                "div.breakdown",
                muted(percentile_key(rank)),
                tag("b", show_value(total)),
                tag("div.track", track),
                muted(f"mean of {group['requests'][0]:,}", title="Requests ranked near it"),
                href and link(href, f"A {percentile_key(rank)} request →"),
            )
        )
    ordered = (legend[name] for name in sorted(legend, key=lambda name: name is None))
    return tag("div.panel", rows, _key(ordered))


def stacked_means(
    means: Mapping[str, Mapping[str, float]], palette: Palette, estimated: bool
) -> Html:
    """A bar of mean critical times for each name, on one scale."""
    steps = dict.fromkeys(step for times in means.values() for step in times)
    kept = largest({step: max(times.get(step, 0) for times in means.values()) for step in steps})
    stacks = {
        name: parts(
            {step: times[step] for step in steps if times.get(step)}, palette, estimated, kept
        )
        for name, times in means.items()
    }
    totals = {name: sum(times.values()) for name, times in means.items()}
    full_ms = max(totals.values())
    rows = (
        tag("div.means", muted(name), tag("b", show_value(ms)), stack(stacks[name], full_ms, True))
        for name, ms in totals.items()
    )
    named = {part.name: part for stacked in stacks.values() for part in stacked}
    return tag("div.panel", rows, _key(named.values()))


def _key(shown: Iterable[Part]) -> Html:
    return tag("div.legend", (_entry(part, meaning(part.name)) for part in shown))


def _ceiling(ceilings: Mapping[float, float], rank: float, full_ms: float) -> Html | None:
    if rank not in ceilings:
        return None
    words = tag("span", f"budget {show_value(ceilings[rank])}")
    return marker("i.ceiling", ceilings[rank] / full_ms, words)


def _entry(part: Part, after: Html | None = None) -> Html:
    swatch = tag("i.swatch", style=f"background:{part.colour}")
    name = tag("span.clipped", part.name, title=part.name)
    return tag("span.entry", swatch, name, after, estimate_mark(part.estimate))


def _value(part: Part) -> str:
    return ("≈" if part.estimate else "") + show_value(part.ms)
