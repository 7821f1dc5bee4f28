"""What the writer and the reader of rollups agree on: tables, measures, buckets and progress."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np

MINUTES = {"_rollups_1d": 1440, "_rollups_1h": 60, "_rollups_5m": 5, "_rollups_1m": 1}
TIERS = {f"_sample_{one_in}": one_in for one_in in (1024, 256, 64, 16)}

# The columns of a request that its series keeps. A condition on these alone can use rollups.
DIMENSIONS = (
    *("action", "service", "release", "environment", "region", "model", "status", "rejected"),
    *("cold_start", "escalated", "load_run", "simulated", "weight", "ttft_is_first_byte"),
    "phase_source",
)

# A measure's number is its place here, and is on disk.
REQUESTS = 0
METRICS = (
    *(None, "duration", "ttft", "time_per_token", "longest_gap", "input_tokens", "output_tokens"),
    *("model_calls", "tool_calls", "cache_hit_rate"),
)
# A step has four. Most are entered once, and then one value is both its wall time and its call's.
FIRST_OF_STEPS, PER_STEP = 16, 4
WALL_ONCE, WALL_REPEATED, CALLS_REPEATED, CALL_REPEATED = range(PER_STEP)

# Bucket n holds the values above EDGES[n - 1], up to and with EDGES[n]. The macro `_bucket` finds
# it. No bucket is wider than 1%, and round ceilings are edges, so counts over them are exact.
_MANTISSAS = [*range(1000, 2500, 10), *range(2500, 5000, 25), *range(5000, 10_000, 50)]
EDGES = np.array([0, *(float(f"{m}e{e}") for e in range(-6, 16) for m in _MANTISSAS)])

PROGRESS = "rollups"
# Tiers follow from DuckDB's hash, which a later version of it may change.
HASH_CHECK = "hash(1::UBIGINT, 2::UBIGINT, 3::UBIGINT)"


@dataclass(frozen=True)
class Progress:
    rolled: int = 0  # the last batch whose requests the rollups hold
    sampled: int = 0  # and the sample tiers
    parts: int = 0  # how many times rollups were added
    keys: tuple[str, ...] = ()  # the attributes that series keep
    too_varied: tuple[str, ...] = ()  # and those that they cannot
    hash_check: int = 0

    @classmethod
    def decode(cls, setting: str | None) -> "Progress":
        saved = cls(**json.loads(setting or "{}"))
        return replace(saved, keys=tuple(saved.keys), too_varied=tuple(saved.too_varied))

    def encode(self) -> str:
        return json.dumps(asdict(self))


def step_measure(step_id: int, kind: int) -> int:
    return FIRST_OF_STEPS + PER_STEP * step_id + kind


def in_tier(one_in: int) -> str:
    return f"hash(trace_hi, trace_lo, span_id) < {2**64 // one_in}"
