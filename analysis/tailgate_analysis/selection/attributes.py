"""What is known of each request besides its times: its columns and its spans' attributes."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.selection.loading import (
    load_more,
    load_sample,
    load_span_attributes,
)
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.stats import Flags
from tailgate_sql.read import KeyConditions, Reader, as_text

MOST_WITH_ATTRIBUTES = 10_000
LABELS = (
    "release",
    "model",
    "region",
    "service",
    "environment",
    "status",
    "cold_start",
    "cache_hit",
)
LENGTHS = ("input_tokens", "output_tokens", "reasoning_tokens", "model_calls", "queue_depth")
# Keys that repeat a column, or that measure slowness or follow from it, and so cannot explain it.
NOT_CAUSES = (
    r"^(tailgate|gen_ai\.(usage|latency))\.|^(cache\.hit|faas\.coldstart|gen_ai\.re\w+\.model)$"
    r"|(_ms|duration|latency|elapsed|time_to_first_\w+)$|^(status|environment|queue_depth)$"
)

_MOST_NUMBERS_AS_LABELS = 12


@dataclass(frozen=True)
class Attributes:
    sample: Sample
    # row (of the sample), key, value, and origin: `column`, `own` span, `inner` span or `resource`
    pairs: pl.DataFrame

    def keys(self) -> dict[str, int]:
        """Each with its number of values: columns first, then those that most requests have."""
        found = self.pairs.group_by("key").agg(
            values=pl.col("value").n_unique(), requests=pl.col("row").n_unique()
        )
        counts = dict(
            found.sort(-pl.col("requests").cast(int), "key").select("key", "values").rows()
        )
        return {key: counts[key] for key in (*LABELS, *LENGTHS) if key in counts} | counts

    def marked(self, rows: pl.Series) -> Flags:
        has = np.zeros(len(self.sample), np.bool_)
        has[rows.to_numpy()] = True
        return has

    def conditions(self, key: str) -> KeyConditions:
        return KeyConditions(key, set(self.pairs.filter(key=key)["origin"].unique()))


def load_attributes(traffic: Traffic, action: str) -> Attributes:
    """Of at most about `MOST_WITH_ATTRIBUTES` requests."""
    reader = traffic.reader
    chosen = reader.few(traffic.filter(action), traffic.readable(action), MOST_WITH_ATTRIBUTES)
    return attributes_of(
        reader, load_sample(reader, reader.pinned(chosen), releases=traffic.scope.releases(action))
    )


def attributes_of(reader: Reader, sample: Sample) -> Attributes:
    pairs = [_column_pairs(reader, sample), load_span_attributes(reader, sample)]
    return Attributes(sample, pl.concat(pairs))


def load_columns(traffic: Traffic, action: str) -> Attributes:
    """Without the spans' attributes, which allows more requests."""
    sample = traffic.detail(action)
    return Attributes(sample, _column_pairs(traffic.reader, sample))


def quantities(key: str, values: pl.Series) -> pl.Series | None:
    """The values as numbers, unless they are labels or ids."""
    numbers = values.cast(pl.Float64, strict=False)
    is_quantity = key in LENGTHS or numbers.n_unique() > _MOST_NUMBERS_AS_LABELS
    is_id = re.search(r"(?i)(\b|_)id$", key)
    are_numbers = not numbers.has_nulls() and numbers.is_finite().all()
    return numbers if is_quantity and are_numbers and not is_id else None


def _column_pairs(reader: Reader, sample: Sample) -> pl.DataFrame:
    columns = {name: as_text(name) for name in (*LABELS, *LENGTHS)}
    pairs = load_more(reader, sample, **columns).unpivot(index="row", variable_name="key")
    return pairs.drop_nulls().with_columns(origin=pl.lit("column"))
