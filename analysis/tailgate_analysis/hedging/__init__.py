"""What sending a slow call twice would do, and what it did where it is on."""

from tailgate_analysis.hedging.advice import likeliest_step, typed_delay, typed_hedge, weigh
from tailgate_analysis.hedging.calls import MODEL_CALL, Hedgeable
from tailgate_analysis.hedging.model import Hedging, Point
from tailgate_analysis.hedging.sentences import (
    answers,
    curve_rows,
    delay_setting,
    effect,
    hedging_row,
    show_delay,
    show_share,
    snippet,
)
