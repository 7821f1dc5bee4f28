"""Where an action's time goes, and what its slow requests have in common."""

from tailgate_analysis.explain.agents import AgentWork, Tool, Turn, agent_work, has_turns
from tailgate_analysis.explain.breakdowns import breakdown
from tailgate_analysis.explain.cold_starts import compare_cold_starts
from tailgate_analysis.explain.concurrency import crowding
from tailgate_analysis.explain.groups import Group, Groups, split
from tailgate_analysis.explain.histograms import HeatMap, Histogram, heat_map, histogram
from tailgate_analysis.explain.model_calls import ModelWork, model_work
from tailgate_analysis.explain.ordering import ACTION_ORDERS, in_order
from tailgate_analysis.explain.overruns import Overrun, overrun
from tailgate_analysis.explain.relations import Relation
from tailgate_analysis.explain.series import Series, over_time, release_starts, series_query
from tailgate_analysis.explain.summaries import action_summary, step_summary
from tailgate_analysis.explain.traits import Trait, Traits, common_traits
