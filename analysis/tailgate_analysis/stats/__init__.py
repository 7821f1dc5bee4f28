"""Percentiles, intervals and change points. It takes arrays, and knows nothing of traces."""

from tailgate_analysis.stats.arrays import Flags, Floats, Ints
from tailgate_analysis.stats.backlog import backlog_grows
from tailgate_analysis.stats.cuts import FEWEST_FOR_CUT, find_cut, lacks_cut
from tailgate_analysis.stats.cycles import (
    DAY_US,
    HOUR_US,
    daily_profile,
    interleaving,
    without_daily_cycle,
)
from tailgate_analysis.stats.fits import median_fit, rank_correlation
from tailgate_analysis.stats.intervals import (
    TAIL,
    Estimate,
    Z,
    fewest_for,
    mean_estimate,
    part_estimate,
    percentile_estimate,
    rate_estimate,
    share_estimate,
)
from tailgate_analysis.stats.paired import FEWEST_PAIRS, outlying_cases, paired_estimate
from tailgate_analysis.stats.percentiles import HEADLINE_PERCENTILES, Bins, Distribution, percentile
from tailgate_analysis.stats.sections import SECTIONS, mean_change, section_sums, surplus_variance
from tailgate_analysis.stats.shifts import Shift, Signal, find_shifts, level_changes, shifts_in
