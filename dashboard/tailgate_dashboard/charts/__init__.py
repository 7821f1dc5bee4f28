"""Every chart with axes, written in Altair. Pages and the report show the same ones."""

from tailgate_dashboard.charts.distribution import histogram_chart, relation_chart
from tailgate_dashboard.charts.frontier import OUTCOMES, frontier_chart
from tailgate_dashboard.charts.query import query_chart
from tailgate_dashboard.charts.svg import as_svg
from tailgate_dashboard.charts.sweep import goodput_chart, latency_chart
from tailgate_dashboard.charts.theme import BLUE
from tailgate_dashboard.charts.timeline import (
    Annotations,
    burn_down_chart,
    heat_chart,
    history_chart,
)
from tailgate_dashboard.charts.whatif import extra_calls_chart, prediction_chart, tail_chart
