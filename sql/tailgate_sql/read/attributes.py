"""Reads what only the attributes of spans hold. They are costly, so each read is bounded."""

import polars as pl

from tailgate import attributes as names
from tailgate_sql.read.columns import request_sql
from tailgate_sql.read.filters import Filter, within
from tailgate_sql.read.requests import RequestReader
from tailgate_sql.read.spans import of_traces
from tailgate_sql.read.usage import USAGE, USAGE_TEXTS
from tailgate_sql.schema.large_values import OPENING
from tailgate_sql.text import json_pointer, literal, literals

MOST_PROFILES = 2000

_MOST_SPANS_SEARCHED = 300_000
_LONGEST_DESCRIBED = 20_000
_MOST_PROFILE_TEXT = 4_000_000
# A request's columns hold these already, or they describe the instrumentation.
_NOT_OF_SENDERS = (
    r"^(tailgate|telemetry)\.|^(service\.(name|version)|cloud\.region)$|^deployment\.environment"
)
_HEDGE_FACTS = {
    "delay_ms": (names.HEDGE_DELAY_MS, "DOUBLE"),
    "max_extra": (names.HEDGE_MAX_EXTRA, "DOUBLE"),
    "copy": (names.HEDGE_COPY, "VARCHAR"),
    "winner": (names.HEDGE_WINNER, "INTEGER"),
}


class AttributeReader(RequestReader):
    def attributes(self, chosen: Filter) -> pl.DataFrame:
        """Each short `key` and `value`, whose `origin` is a request's `own` span, an `inner`
        one, or the `resource` of either."""
        return self._frame(f"""
            WITH chosen AS MATERIALIZED (
                SELECT _batch, _trace_lo, _span_id AS span, epoch_us(started_at) AS started_us,
                    attributes AS own, _resource_id
                FROM ({self._rows(chosen)})
            ),
            inside AS MATERIALIZED (
                SELECT span, started_us, attributes, resource_id FROM _stored_spans JOIN chosen
                    ON batch = _batch AND trace_lo = _trace_lo AND request_id = span
                WHERE {self._near_spans(self.pinned(chosen))} AND span_id != span
            ),
            described AS (
                SELECT span, started_us, 'own' AS origin, own::VARCHAR AS attributes FROM chosen
                WHERE strlen(own::VARCHAR) < {_LONGEST_DESCRIBED}
                UNION
                SELECT span, started_us, 'inner', attributes FROM inside
                WHERE strlen(attributes) < {_LONGEST_DESCRIBED}
            ),
            senders AS MATERIALIZED (
                SELECT span, started_us, _resource_id AS resource_id FROM chosen
                UNION SELECT span, started_us, resource_id FROM inside
            ),
            pairs AS (
                SELECT span, started_us, origin, {_entries("attributes")} FROM described
                UNION ALL
                SELECT DISTINCT span, started_us, 'resource', key, value FROM senders JOIN (
                    SELECT resource_id, {_entries("resource")}
                    FROM _resources SEMI JOIN senders USING (resource_id)
                ) USING (resource_id)
                WHERE NOT regexp_matches(key, {literal(_NOT_OF_SENDERS)})
            )
            FROM pairs WHERE length(value) <= 200 AND NOT starts_with(value, {literal(OPENING)})
        """)

    def model_calls(self, chosen: Filter) -> pl.DataFrame:
        """The `trace`, model and token counts of each call that generates."""
        return self._frame(f"""
            WITH calls AS MATERIALIZED (
                SELECT trace_lo, span_id, parent_id, {USAGE} FROM (
                    SELECT *, {USAGE_TEXTS} FROM _stored_spans
                    WHERE batch IN ({literals(self._batches(chosen))})
                        AND trace_lo IN (SELECT _trace_lo {self._rows(chosen)})
                        AND step NOT IN ('embed', 'rerank') AND contains(attributes, 'model')
                ) WHERE model IS NOT NULL
            )
            SELECT trace_lo AS trace, model,
                try_cast(COLUMNS('^(input|cached|output)_tokens$') AS BIGINT)
            FROM calls
            -- A wrapper repeats the call inside it.
            WHERE (trace_lo, span_id) NOT IN (SELECT trace_lo, parent_id FROM calls) ORDER BY ALL
        """)

    def hedges_and_whole_calls(self, requests: pl.DataFrame) -> pl.DataFrame:
        """The spans that are hedges, or that are the SDK's model calls but no streams."""
        facts = (
            f"try_cast(attributes ->> {json_pointer(key)} AS {kind}) AS {name}"
            for name, (key, kind) in _HEDGE_FACTS.items()
        )
        return self._frame(f"""
            SELECT trace_hi, trace_lo AS trace, span_id AS span, {", ".join(facts)}
            FROM _stored_spans WHERE {of_traces(requests)} AND json_valid(attributes) AND (
                contains(attributes, '"{names.HEDGE_DELAY_MS}"')
                OR contains(attributes, '"{names.MODEL_CALL}":true')
                AND NOT contains(attributes, '"{names.REQUEST_STREAM}":true')
                AND NOT contains(attributes, '"{names.CALL_FIRST_TOKEN_MS}"')
            )
        """)

    def profiled_spans(self, chosen: Filter, requests: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
        """Spans with sampled stacks in the newest of these requests' batches, and whether any
        were left out."""
        holding = ",".join(map(str, requests["batch"].unique()))
        batches = self._frame(f"""
            SELECT batch,
                sum(spans) OVER (ORDER BY batch DESC) - spans < {_MOST_SPANS_SEARCHED} AS fits
            FROM _batches WHERE batch IN (SELECT unnest(string_split('{holding}', ','))::INT)
        """)
        searched = batches.filter("fits")["batch"].to_list() or [0]
        first, last = min(searched), max(searched)
        rows = self._frame(f"""
            WITH profiled AS MATERIALIZED (
                SELECT trace_lo, request_id, parent_id, span_id, name, step, attributes
                FROM _stored_spans
                WHERE batch BETWEEN {first} AND {last} AND list_contains({searched}, batch)
                    AND contains(attributes, '"{names.PROFILE_STACKS}"')
            ), found AS (
                SELECT name, step, span_id = span AS is_action, attributes, random
                FROM profiled JOIN (
                    SELECT _trace_lo, _span_id AS span, {request_sql("random")} AS random
                    FROM ({self._rows(chosen.where(within("batch", first, last)))})
                ) ON trace_lo = _trace_lo
                WHERE span IN (request_id, parent_id, span_id)
                ORDER BY random, span_id LIMIT {MOST_PROFILES}
            )
            SELECT name, step, is_action, attributes, count(*) OVER () AS found FROM found
            QUALIFY sum(strlen(attributes)) OVER (ORDER BY random ROWS UNBOUNDED PRECEDING)
                - strlen(attributes) < {_MOST_PROFILE_TEXT}
        """)
        is_cut = len(rows) == MOST_PROFILES or (rows["found"] > len(rows)).any()
        return rows.drop("found"), is_cut or not batches["fits"].all()


def _entries(column: str) -> str:
    return f"unnest(map_entries({column}::JSON::MAP(VARCHAR, VARCHAR)), recursive := true)"
