"""Single requests: finding them, and their waterfalls."""

from tailgate_analysis.traces.lists import (
    ORDERS,
    Listing,
    Request,
    count_requests,
    example_near,
    list_requests,
    neighbours,
    only,
    requests_with_steps,
    steps_of,
)
from tailgate_analysis.traces.lookup import NoRequest
from tailgate_analysis.traces.viewer import viewer_link
from tailgate_analysis.traces.waterfalls import Bar, Waterfall, waterfall
