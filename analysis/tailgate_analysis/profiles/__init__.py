"""Where the time goes by call path: in spans, and in sampled Python stacks."""

from tailgate_analysis.profiles.choice import (
    Choice,
    all_requests,
    one_request,
    slow_requests,
    slowest_requests,
)
from tailgate_analysis.profiles.exports import perfetto, speedscope
from tailgate_analysis.profiles.frames import Difference, Frame, difference
from tailgate_analysis.profiles.paths import Profile, profile
from tailgate_analysis.profiles.stacks import (
    BLOCKED_BY,
    Sampled,
    Stacks,
    folded_stacks,
    load_stacks,
    stacks_of,
)
