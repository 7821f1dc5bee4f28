"""Sorts an action's requests into variants, by the values of some keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.frontier.costs import USAGE, CallsByTrace, calls_by_trace
from tailgate_analysis.selection.attributes import (
    LABELS,
    LENGTHS,
    MOST_REQUESTS,
    Attributes,
    load_attributes,
    load_columns,
)
from tailgate_analysis.selection.quality import quality_sql, score_names
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.scope import all_of
from tailgate_analysis.selection.traffic import MOST_IN_DETAIL, Traffic
from tailgate_analysis.text.wording import counted, listed, nearest_name
from tailgate_budgets import TailgateError
from tailgate_sql.text import literal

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
        self._calls: dict[str, CallsByTrace] = {}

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
        return score_names(self.traffic.source, self.columns.condition)

    @cached_property
    def matrix_keys(self) -> tuple[str, ...]:
        """What the matrix varied, if this is one."""
        if not self.traffic.scope.load_run:
            return ()
        varied = self.traffic.source.frame(f"""
            SELECT attributes ->> {literal(names.MATRIX_KEYS)} FROM _request_rows
            WHERE {self.traffic.condition(self.action)} LIMIT 1
        """).to_series()
        return tuple(varied[0].split(",")) if varied.count() else ()

    def usual_keys(self) -> tuple[str, ...]:
        """The model, unless releases tell more apart, as those of imported benchmarks do."""
        if self.matrix_keys:
            return self.matrix_keys
        both = self.columns.columns(self.traffic, {"model": "model", "release": "release"})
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

    def calls(self, condition: str) -> CallsByTrace:
        if condition not in self._calls:
            self._calls[condition] = calls_by_trace(self.traffic.source, condition)
        return self._calls[condition]


@dataclass(frozen=True)
class Members:
    """The requests of one variant."""

    recorded: Recorded
    values: dict[str, str | None]
    where: str
    sample: Sample
    usage: pl.DataFrame  # the columns `USAGE`, with a row for each of the sample's
    drawn_from: str  # SQL for the requests that were sorted into variants

    @property
    def label(self) -> str:
        return ", ".join(_named(key, value, len(self.values)) for key, value in self.values.items())


def sort_requests(
    parts: Sequence[Recorded], keys: Sequence[str], quality: Sequence[str]
) -> tuple[list[Members], list[str]]:
    """The commonest variants, whose samples hold the `quality` metrics; and what is left out."""
    own = [key for key in keys if key != LOAD_RUN]
    needs_spans = not set(own) <= {*LABELS, *LENGTHS} or any(part.matrix_keys for part in parts)
    loaded = [part.attributes if needs_spans else part.columns for part in parts]
    if needs_spans:
        _check_keys(own, [key for attributes in loaded for key in attributes.keys()])  # noqa: SIM118
    found, distinct = [], 0
    for part, attributes in zip(parts, loaded, strict=True):
        groups = _groups(attributes, own)
        distinct += len(groups)
        found += _members(part, attributes, keys, groups.head(MOST_VARIANTS), quality)
    found.sort(key=lambda members: -len(members.sample))
    notes = []
    # Cache hits would win on speed and cost, but they are nothing that one can choose.
    modelless = [each for each in found if each.values.get("model", "") is None]
    if 0 < len(modelless) < len(found):
        found = [each for each in found if each.values["model"] is not None]
        left_out = counted(sum(len(each.sample) for each in modelless), "request")
        notes.append(f"Left out: {left_out} without a model, such as cache hits.")
    if distinct > MOST_VARIANTS:
        notes.append(f"These are the {MOST_VARIANTS} commonest of {distinct:,} variants.")
    looked_at = sum(len(attributes.sample) for attributes in loaded)
    most = MOST_REQUESTS if needs_spans else MOST_IN_DETAIL
    if any(part.traffic.count(part.action) > most for part in parts):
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
    quality: Sequence[str],
) -> list[Members]:
    measures = {f"quality_{place}": quality_sql(metric) for place, metric in enumerate(quality)}
    table = attributes.columns(part.traffic, {name: name for name in USAGE} | measures)
    measured = (table[column].cast(pl.Float64).fill_null(np.nan).to_numpy() for column in measures)
    sample = replace(attributes.sample, quality=dict(zip(quality, measured, strict=True)))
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
                tests[0] if len(tests) == 1 else all_of(*tests),
                sample[chosen],
                table[chosen].select(USAGE),
                attributes.condition,
            )
        )
    return found


def _where(attributes: Attributes, key: str, having: list[str] | None, every: pl.Series) -> str:
    if having is None:
        return attributes.lacking(key) if attributes.origins(key) else "true"
    wider = (set(other) for other in every.to_list() if other and set(other) > set(having))
    others = sorted(set().union(*wider) - set(having))
    tests = [attributes.equal(key, value) for value in having]
    tests += [f"NOT coalesce({attributes.equal(key, value)}, false)" for value in others]
    return tests[0] if len(tests) == 1 else all_of(*tests)


def _named(key: str, value: str | None, keys: int) -> str:
    """A name such as a model's speaks for itself; a number or a flag needs its key."""
    shown = _NOT_SET if value is None else value or "(empty)"
    is_name = value and re.search(r"[^\W\d]", value) and value not in ("true", "false")
    return shown if is_name and (keys == 1 or key in _SELF_EVIDENT) else f"{key}={shown}"
