"""Whether a ratio measurably grew between two sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from tailgate_analysis.stats import SECTIONS, Floats, section_sums, surplus_variance

SIGNIFICANCE = 0.005

_SMALLEST_GROWTH = 1.02


@dataclass(frozen=True)
class Growth:
    before: float
    after: float
    is_sure: bool

    @property
    def size(self) -> float:
        """The logarithm of the factor; 0 unless it measurably grew."""
        if not self.is_sure or self.after <= self.before * _SMALLEST_GROWTH:
            return 0
        return math.log(self.after / self.before) if self.before > 0 else math.inf


def mean_growth(values: Sequence[Floats]) -> Growth:
    return ratio_growth(*((each, np.ones(len(each))) for each in values))


def ratio_growth(*sides: tuple[Floats, Floats]) -> Growth:
    """Two ratios of sums. Their errors come from sections, so that correlation is allowed for."""
    ratios, variance, freedom = [], 0.0, 0
    for above, below in sides:
        total = float(below.sum())
        ratios.append(float(above.sum()) / total if total else 0.0)
        sections = min(SECTIONS, len(above))
        if sections < 2 or not total:
            variance = math.inf
            continue
        sums = (section_sums(series, sections) for series in (above, below))
        variance += surplus_variance(*sums) / total**2
        freedom += sections - 1
    margin = -scipy.special.stdtrit(max(freedom, 1), SIGNIFICANCE) * math.sqrt(variance)
    return Growth(ratios[0], ratios[1], bool(ratios[1] - ratios[0] > margin))
