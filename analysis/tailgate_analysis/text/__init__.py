"""Numbers, times and tables as people type and read them."""

from tailgate_analysis.text.exports import as_json, json_rows, spreadsheet_csv
from tailgate_analysis.text.moments import (
    Moment,
    as_typed,
    epoch_us,
    local,
    moment_at,
    parse_moment,
    show_age,
    show_moment,
    show_range,
)
from tailgate_analysis.text.wording import (
    ScaledCount,
    counted,
    judged_noun,
    listed,
    nearest_name,
    rounded_up,
    show_change,
    show_cost,
    show_interval,
    show_value,
    would_settle,
)
from tailgate_analysis.text.zones import ZONE_VARIABLE, in_utc, shown_zone, typed_zone
