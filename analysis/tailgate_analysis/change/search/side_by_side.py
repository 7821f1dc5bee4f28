"""Compares each release with the older ones that serve beside it, as in a canary or a rollout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tailgate_analysis.change.difference import Question
from tailgate_analysis.change.matching.hours import FEWEST_ALONGSIDE, alongside, between
from tailgate_analysis.change.search.contrasts import Contrast
from tailgate_analysis.change.search.edges import MOST_RELEASES
from tailgate_analysis.change.search.recovery import Open
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import TAIL, Flags, mean_change

_MISSED = 12  # a release has stopped once so many of its requests should have come, and none did


@dataclass(frozen=True)
class Overlap:
    release: int
    contrast: Contrast
    rows: Flags  # the release's, while the older ones also ran


def overlaps(sample: Sample, services: Mapping[str, str]) -> Iterator[Overlap]:
    """`services` has each release's; those of different services are no versions of each other."""
    at, names = sample.started_us, sample.releases
    for code in range(max(len(names) - MOST_RELEASES, 1), len(names)):
        older = [n for n in range(code) if services.get(names[n]) == services.get(names[code])]
        old, new = (np.flatnonzero(np.isin(sample.release, codes)) for codes in (older, code))
        if kept := alongside(at[old], at[new]):
            last = min(at[old[-1]], at[new[-1]])
            pooled = between(sample, at[new[0]], last + 1)
            sides = sample[old[kept[0]]], sample[new[kept[1]]]
            contrast = Contrast(*sides, "alongside", pooled=(pooled, pooled))
            yield Overlap(code, contrast, (sample.release == code) & (at <= last))


def slower_alongside(sample: Sample, overlap: Overlap, asked: Sequence[Question]) -> Open | None:
    contrast, rows = overlap.contrast, np.flatnonzero(overlap.rows)
    began, name = int(sample.started_us[rows[0]]), sample.releases[overlap.release]
    found = contrast.finding(contrast.results(asked), began, name, creeps=False)
    if found is None or _took_over_slow_traffic(sample, overlap, found[1].change_ms or 0):
        return None
    older = sample.releases[int(np.bincount(contrast.baseline.release).argmax())]
    event = Open(found[0], replace(found[1], baseline_release=older), contrast)
    later = sample[rows[-1] + 1 :]
    own = later[later.release == overlap.release]
    has_stopped = not len(own) and len(later) * len(rows) > _MISSED * (rows[-1] - rows[0])
    rest = later if has_stopped else own
    if len(rest) >= FEWEST_ALONGSIDE and event.has_recovered_in(rest):
        return replace(event, finding=event.recovered(rest))
    return event


def _took_over_slow_traffic(sample: Sample, overlap: Overlap, change_ms: float) -> bool:
    """A release that is first given a slow region leaves the whole of the traffic as it was."""
    rows = np.flatnonzero(overlap.rows)
    during = sample.duration[rows[0] : rows[-1] + 1]
    before = sample.duration[max(rows[0] - len(during), 0) : rows[0]]
    sides = overlap.contrast.baseline.duration, overlap.contrast.candidate.duration
    expected = min(sides[1].mean() - sides[0].mean(), change_ms) * len(rows) / len(during)
    change, margin = mean_change(before, during, TAIL)
    # Where the whole got faster, the load has fallen, and this proves nothing.
    return abs(change) < expected / 2 and change + margin < expected
