"""Which requests a question is about, and those requests as arrays."""

from tailgate_analysis.selection.attributes import (
    LABELS,
    LENGTHS,
    NOT_CAUSES,
    Attributes,
    attributes_of,
    load_attributes,
    load_columns,
    quantities,
)
from tailgate_analysis.selection.budgets import BudgetsInForce, budgets_in_force, measures_for
from tailgate_analysis.selection.loading import (
    ALL_STEP_VALUES,
    load_more,
    load_sample,
    with_measures,
)
from tailgate_analysis.selection.outside import outside_window
from tailgate_analysis.selection.rollups import MOST, load_rollups, measure_of, round_width
from tailgate_analysis.selection.runs import (
    LoadRun,
    find_run,
    is_run_name_taken,
    joined_requests,
    load_runs,
)
from tailgate_analysis.selection.sample import STEP_VALUE, TURNS, Sample
from tailgate_analysis.selection.scope import (
    MOST_EXACT,
    REAL_TRAFFIC,
    Scope,
    Selection,
    window_start,
)
from tailgate_analysis.selection.slow import Slow, slow_limit
from tailgate_analysis.selection.source import Source, open_source, store_notes
from tailgate_analysis.selection.traffic import MOST_IN_DETAIL, Traffic
from tailgate_analysis.selection.values import Value, samples_for, values_of
from tailgate_sql.read import Measure
