"""What the attributes of each tracing convention mean, as signals for attribution."""

from tailgate_collector.conventions.extract import (
    KEYS_READ,
    attribute_texts,
    describe_tools,
    scores_in,
    with_signals,
)
from tailgate_collector.conventions.resources import describe_resources
