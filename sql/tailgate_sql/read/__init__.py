"""The reader: every read that Tailgate itself makes of a store."""

from tailgate_sql.read.attributes import MOST_PROFILES
from tailgate_sql.read.catalog import View
from tailgate_sql.read.chart_queries import (
    WITH_REPEATED_CALL,
    ChartQueries,
    Expression,
    KeyConditions,
    column_expression,
    in_flight_expression,
    wall_time_expression,
)
from tailgate_sql.read.columns import (
    DIMENSIONS,
    KEYS,
    Column,
    as_text,
    attribute,
    dimension,
    distance,
    measure,
    release_index,
)
from tailgate_sql.read.filters import (
    Condition,
    Filter,
    all_of,
    any_of,
    compare,
    equal,
    in_part,
    known,
    matches,
    one_of,
    ran_step,
    unless,
    within,
)
from tailgate_sql.read.histograms import COUNT_ONLY, Measure, is_rolled_up
from tailgate_sql.read.reader import Reader
from tailgate_sql.read.spans import in_traces
from tailgate_sql.schema.mentions import is_plain
from tailgate_sql.schema.rollups import EDGES
