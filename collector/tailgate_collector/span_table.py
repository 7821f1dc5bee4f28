"""The table that every decoder produces and everything downstream consumes."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import polars as pl

from tailgate.attributes import LATE_SCORE_SPAN


class Kind(IntEnum):
    UNSPECIFIED = 0
    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


class Status(IntEnum):
    UNSET = 0
    OK = 1
    ERROR = 2


KINDS = {kind.name.lower(): kind.value for kind in Kind}
STATUSES = {status.name.lower(): status.value for status in Status}

SCHEMA = pl.Schema(
    {
        "trace_hi": pl.UInt64,  # the trace id's first eight bytes, big-endian
        "trace_lo": pl.UInt64,
        "span_id": pl.UInt64,
        "parent_id": pl.UInt64,  # 0 on a root
        "follows": pl.Boolean,  # FOLLOWS_FROM its parent, which does not wait for it
        "name": pl.String,
        "kind": pl.UInt8,
        "start_ns": pl.Int64,
        "end_ns": pl.Int64,
        "status": pl.UInt8,
        "attributes": pl.String,  # a JSON object, "{}" when empty
        "resource": pl.String,  # the same
        # The columns below are null when there is nothing to say.
        "status_message": pl.String,
        "trace_state": pl.String,
        "scope": pl.String,  # the instrumentation's name
        "events": pl.String,  # JSON: [{"name", "time_ns", "attributes"}]
        "dropped_events": pl.UInt32,
        "links": pl.String,  # JSON: [{"trace_id", "span_id", "attributes"}], ids in hex
        "release_label": pl.String,  # from `import --release`; outranks the resource's
    }
)

TRACE = ["trace_hi", "trace_lo"]
IS_LATE_SCORE = pl.col("name") == LATE_SCORE_SPAN


@dataclass
class Decoded:
    """Valid spans, and how many others were refused for each reason."""

    spans: pl.DataFrame
    refused: Counter[str] = field(default_factory=Counter)
