"""Sorts an action's requests into variants, by the values of some keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.frontier.costs import USAGE, CallsByTrace, calls_by_trace
from tailgate_analysis.selection import (
    LABELS,
    LENGTHS,
    Attributes,
    Measure,
    Sample,
    Traffic,
    load_attributes,
    load_columns,
    load_more,
    with_measures,
)
from tailgate_analysis.text import ScaledCount, counted, listed, nearest_name
from tailgate_budgets import TailgateError
from tailgate_sql.read import Filter, attribute
from tailgate_sql.text import joined_with_and

LOAD_RUN = "load_run"
MOST_KEYS = 8
MOST_VARIANTS = 64

_SELF_EVIDENT = ("model", "release", "variant", LOAD_RUN)
_NOT_SET = "(not set)"
_MOST_VALUES_TO_OFFER = 24


class Recorded:
    """One action's requests in one selection. Keeps what it has loaded."""

    def __init__(self, traffic: Traffic, action: str) -> None:
        self.traffic, self.action = traffic, action
        self._calls: dict[Filter, CallsByTrace] = {}

    @cached_property
    def columns(self) -> Attributes:
        return load_columns(self.traffic, self.action)

    @cached_property
    def attributes(self) -> Attributes:
        """What a matrix set outranks a column of that name, which outranks any other attribute."""
        found = load_attributes(self.traffic, self.action)
        key, origin = pl.col("key"), pl.col("origin")
        is_column = key.is_in(found.pairs.filter(origin="column")["key"].unique().to_list())
        believed = (
            pl.when(key.is_in(list(self.matrix_keys)))
            .then(origin == "own")
            .otherwise(~is_column | (origin == "column"))
        )
        return replace(found, pairs=found.pairs.filter(believed))

    @cached_property
    def scores(self) -> list[str]:
        return self.traffic.reader.score_names(self.columns.sample.filter)

    @cached_property
    def matrix_keys(self) -> tuple[str, ...]:
        """What the matrix varied, if this is one."""
        if not self.traffic.scope.load_run:
            return ()
        chosen, keys = self.traffic.filter(self.action), attribute(names.MATRIX_KEYS)
        varied = self.traffic.reader.requests(chosen, "span", keys=keys, limit=1)["keys"]
        return tuple(varied[0].split(",")) if varied.count() else ()

    def usual_keys(self) -> tuple[str, ...]:
        """The model, unless releases tell more apart, as those of imported benchmarks do."""
        if self.matrix_keys:
            return self.matrix_keys
        both = load_more(self.traffic.reader, self.columns.sample, "model", "release")
        models, releases = (both[key].drop_nulls().n_unique() for key in ("model", "release"))
        one_each = len(both.drop("row").drop_nulls().unique()) <= releases
        return ("release",) if releases > 1 and (models < 2 or one_each) else ("model",)

    @cached_property
    def varied_keys(self) -> dict[str, int]:
        """Those with a few values, and how many."""
        return {
            key: values
            for key, values in self.attributes.keys().items()
            if 1 < values <= _MOST_VALUES_TO_OFFER
            and key not in ("status", *LENGTHS)
            and not re.match(r"tailgate\.|gen_ai\.usage\.|error\.", key)
        }

    def calls(self, chosen: Filter) -> CallsByTrace:
        if chosen not in self._calls:
            self._calls[chosen] = calls_by_trace(self.traffic.reader, chosen)
        return self._calls[chosen]


@dataclass(frozen=True)
class Members:
    """The requests of one variant."""

    recorded: Recorded
    values: dict[str, str | None]
    where: str
    requests: int  # a `ScaledCount` if `sample` has only some
    sample: Sample
    usage: pl.DataFrame  # the columns `USAGE`, with a row for each of the sample's

    @property
    def label(self) -> str:
        return ", ".join(_named(key, value, len(self.values)) for key, value in self.values.items())


def sort_requests(
    parts: Sequence[Recorded], keys: Sequence[str], measures: Sequence[Measure]
) -> tuple[list[Members], list[str]]:
    """The commonest variants, whose samples hold these `measures`; and what is left out."""
    own = [key for key in keys if key != LOAD_RUN]
    needs_spans = not set(own) <= {*LABELS, *LENGTHS} or any(part.matrix_keys for part in parts)
    loaded = [part.attributes if needs_spans else part.columns for part in parts]
    if needs_spans:
        _check_keys(own, [key for attributes in loaded for key in attributes.keys()])  # noqa: SIM118
    found, distinct = [], 0
    for part, attributes in zip(parts, loaded, strict=True):
        groups = _groups(attributes, own)
        distinct += len(groups)
        found += _members(part, attributes, keys, groups.head(MOST_VARIANTS), measures)
    found.sort(key=lambda members: -len(members.sample))
    notes = []
    # Cache hits would win on speed and cost, but they are nothing that one can choose.
    modelless = [each for each in found if each.values.get("model", "") is None]
    if 0 < len(modelless) < len(found):
        found = [each for each in found if each.values["model"] is not None]
        count = sum(each.requests for each in modelless)
        is_estimate = any(isinstance(each.requests, ScaledCount) for each in modelless)
        left_out = counted(ScaledCount(count) if is_estimate else count, "request")
        notes.append(f"Left out: {left_out} without a model, such as cache hits.")
    if distinct > MOST_VARIANTS:
        notes.append(f"These are the {MOST_VARIANTS} commonest of {distinct:,} variants.")
    looked_at = sum(len(attributes.sample) for attributes in loaded)
    if any(attributes.sample.filter.is_sample for attributes in loaded):
        notes.append(f"The figures come from a sample of {looked_at:,} requests.")
    return found[:MOST_VARIANTS], notes


def _check_keys(keys: Sequence[str], known: Sequence[str]) -> None:
    for key in keys:
        if key not in (*known, *LABELS, *LENGTHS):
            nearest = nearest_name(key, [*known, LOAD_RUN])
            own = (name for name in dict.fromkeys(known) if not name.startswith("tailgate."))
            raise TailgateError(
                f"no request has the attribute {key!r}; did you mean {nearest}? "
                f"They have {listed(own)}"
            )


def _groups(attributes: Attributes, keys: Sequence[str]) -> pl.DataFrame:
    """For each key a list of values, since a request's spans may disagree; then the rows."""
    table = pl.DataFrame({"row": pl.arange(len(attributes.sample), dtype=pl.UInt32, eager=True)})
    columns = [f"key_{place}" for place in range(len(keys))]
    for column, key in zip(columns, keys, strict=True):
        values = pl.col("value").unique().sort().alias(column)
        table = table.join(
            attributes.pairs.filter(key=key).group_by("row").agg(values), "row", "left"
        )
    grouped = table.with_columns(every=True).group_by("every", *columns).agg(pl.col("row").sort())
    rows = pl.col("row").list
    return grouped.drop("every").sort(rows.len(), rows.first(), descending=[True, False])


def _members(
    part: Recorded,
    attributes: Attributes,
    keys: Sequence[str],
    groups: pl.DataFrame,
    measures: Sequence[Measure],
) -> list[Members]:
    table = load_more(part.traffic.reader, attributes.sample, *USAGE)
    sample = with_measures(part.traffic.reader, attributes.sample, measures)
    own = [key for key in keys if key != LOAD_RUN]
    found = []
    for *lists, rows in groups.iter_rows():
        values = {k: v and " + ".join(v) for k, v in zip(own, lists, strict=True)}
        values[LOAD_RUN] = part.traffic.scope.load_run
        tests = [
            _where(attributes, key, having, groups[f"key_{place}"])
            for place, (key, having) in enumerate(zip(own, lists, strict=True))
        ]
        chosen = np.array(rows, np.int64)
        found.append(
            Members(
                part,
                {key: values[key] for key in keys},
                joined_with_and(*tests),
                part.traffic.in_all(part.action, len(chosen), sample),
                sample[chosen],
                table[chosen].select(USAGE),
            )
        )
    return found


def _where(attributes: Attributes, key: str, having: list[str] | None, every: pl.Series) -> str:
    where = attributes.conditions(key)
    if having is None:
        return where.missing()
    wider = (set(other) for other in every.to_list() if other and set(other) > set(having))
    others = sorted(set().union(*wider) - set(having))
    return joined_with_and(*map(where.equal, having), *map(where.not_equal, others))


def _named(key: str, value: str | None, keys: int) -> str:
    """A name such as a model's speaks for itself; a number or a flag needs its key."""
    shown = _NOT_SET if value is None else value or "(empty)"
    is_name = value and re.search(r"[^\W\d]", value) and value not in ("true", "false")
    return shown if is_name and (keys == 1 or key in _SELF_EVIDENT) else f"{key}={shown}"
