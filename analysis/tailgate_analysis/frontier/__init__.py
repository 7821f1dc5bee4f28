"""Variants of an action side by side: latency against quality and cost, and which to choose."""

from tailgate_analysis.frontier.comparing import frontier_of, matrix_runs, pareto, recorded_runs
from tailgate_analysis.frontier.judging import judge_errors
from tailgate_analysis.frontier.members import LOAD_RUN, MOST_KEYS, MOST_VARIANTS, Recorded
from tailgate_analysis.frontier.model import (
    COST_PER,
    Figure,
    Frontier,
    Outcome,
    Preference,
    Terms,
    Variant,
)
from tailgate_analysis.frontier.terms import assumed_errors
from tailgate_analysis.frontier.typed import read_question
