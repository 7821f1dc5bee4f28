"""What changed between two sets of requests, why, and since when."""

from tailgate_analysis.change.comparing import compare, describe_left_out, left_out, side, sides
from tailgate_analysis.change.current import as_it_runs
from tailgate_analysis.change.evidence import (
    Evidence,
    Side,
    evidence_of_comparison,
    evidence_of_finding,
    example_of,
)
from tailgate_analysis.change.model import Comparison, SpanChange, Stack, StepChange
from tailgate_analysis.change.pairs import around_onset, pair_of, usual_pair
from tailgate_analysis.change.search.findings import identities, live, regressions_view
from tailgate_analysis.change.search.history import (
    SAME_EVENT,
    history_after,
    other_findings,
    regressions,
    why_none,
)
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.change.search.peaks import DailyPeak, daily_peaks
from tailgate_analysis.change.sentences import (
    change_interval,
    interval_heading,
    show_share,
    subject,
)
