"""The first request of each process against the others."""

from dataclasses import dataclass

from tailgate_analysis.explain.groups import Groups, side_by_side
from tailgate_analysis.selection import MOST_IN_DETAIL, Traffic, load_sample


@dataclass(frozen=True)
class ColdStarts:
    groups: Groups  # cold, then warm
    cold_steps: dict[str, float]  # mean critical times
    warm_steps: dict[str, float]

    @property
    def largest_difference(self) -> tuple[str, float] | None:
        """The step that a cold start lengthens most, and by how much."""
        extra = ((step, ms - self.warm_steps.get(step, 0)) for step, ms in self.cold_steps.items())
        return max((pair for pair in extra if pair[1] > 0), key=lambda pair: pair[1], default=None)


def compare_cold_starts(traffic: Traffic, action: str) -> ColdStarts | None:
    sample, detail = traffic.measured(action), traffic.detail(action)
    if not (count := sample.count(sample.cold)):
        return None
    members = [("Cold", "cold_start", sample.cold), ("Warm", "NOT cold_start", ~sample.cold)]
    # They are rare, so a part of all the requests might hold none of them.
    only_cold = sample.filter.where(cold_start=True).sampled(count, MOST_IN_DETAIL)
    parts = load_sample(traffic.reader, only_cold, ("critical",)), detail[~detail.cold]
    cold, warm = (part.step_means() if len(part) else {} for part in parts)
    return ColdStarts(side_by_side(traffic, action, sample, members), cold, warm)
