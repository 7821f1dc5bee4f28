"""Reads what a store says of itself: its views, names, settings and senders."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import polars as pl

from tailgate.attributes import ACTION
from tailgate_budgets import Rule
from tailgate_sql.query import Client, Query, as_frame
from tailgate_sql.schema import FORMAT, HISTORY, LAKE, pooling
from tailgate_sql.schema import rules as stored_rules
from tailgate_sql.schema.rollups import HASH_CHECK
from tailgate_sql.text import literal, literals


@dataclass(frozen=True)
class View:
    name: str  # a table macro's has its parameters
    comment: str
    columns: list[tuple[str, str, str]]  # name, type, comment


class CatalogReader:
    def __init__(self, client: Client, is_own: bool = True) -> None:
        """Unless `is_own`, conditions may hold any SQL that a user wrote."""
        self.client, self._is_own = client, is_own

    def _frame(self, sql: str) -> pl.DataFrame:
        return as_frame(self.client.run(Query(sql, is_own=self._is_own)))

    def _summary(self, sql: str) -> pl.DataFrame:
        """Sooner, for a result that does not grow with the number of requests."""
        return as_frame(self.client.run(Query(sql, is_own=self._is_own, is_small=True)))

    def views(self) -> list[View]:
        """The public views, then the table macros."""
        columns = self._summary("""
            SELECT table_name, v.comment, column_name, data_type, coalesce(c.comment, '')
            FROM duckdb_columns() AS c JOIN duckdb_views() AS v ON c.table_oid = v.view_oid
            WHERE NOT v.internal AND v.comment IS NOT NULL ORDER BY table_name, column_index
        """)
        found: dict[str, View] = {}
        for name, comment, *column in columns.rows():
            view = found.setdefault(name, View(name, comment, []))
            if tuple(column) not in view.columns:
                view.columns.append((column[0], column[1], column[2]))
        macros = self._summary("""
            SELECT DISTINCT function_name || '(' || array_to_string(parameters, ', ') || ')',
                comment
            FROM duckdb_functions() WHERE NOT internal AND comment IS NOT NULL ORDER BY 1
        """)
        return [*found.values(), *(View(name, comment, []) for name, comment in macros.rows())]

    def window(self, arguments: str) -> tuple[datetime | None, datetime | None]:
        """The moments in the bracketed arguments of a `_between` macro."""
        since, until = as_frame(self.client.run(Query(f"FROM _window{arguments}"))).row(0)
        return since, until

    def step_names(self) -> dict[int, str]:
        """Every step by its id, in the order in which the store first saw them."""
        return dict(self._summary("SELECT step_id, step FROM _steps ORDER BY step_id").rows())

    def step_ids(self) -> dict[str, int]:
        return {step: id_ for id_, step in self.step_names().items()}

    def pooling_warnings(self) -> list[str]:
        settings = self._settings
        shapes = {kind: settings.get(pooling.setting_of(kind)) for kind in pooling.POOLS}
        return [pooling.warning(kind, shape) for kind, shape in shapes.items() if shape]

    @cached_property
    def _settings(self) -> dict[str, str]:
        """As they were when first needed."""
        check = f"SELECT 'hash', {HASH_CHECK}::VARCHAR"
        small = f"FROM _meta WHERE key NOT IN ('alerts', '{HISTORY}')"
        return dict(self._summary(f"{small} UNION ALL {check}").rows())

    def rules(self) -> tuple[list[Rule], float]:
        """The rules that shape the facts, and the share of the facts that follow them so far."""
        settings = self._settings
        after, through = stored_rules.stale_batches(settings.get(stored_rules.STALE))
        rebuilt = after / through if after < through else 1
        return stored_rules.decode(settings.get(stored_rules.RULES)), rebuilt

    @property
    def is_lake(self) -> bool:
        return LAKE in self._settings

    def has_old_format(self) -> bool:
        return int(self._settings["format"]) < FORMAT

    def declared_budgets(self, environment: str | None) -> pl.DataFrame:
        """What each release declared in code for each action and step, oldest release first."""
        chosen = f"environment = {literal(environment)}" if environment else "true"
        return self._summary(f"""
            WITH declared AS (
                SELECT *,
                    min(first_ns) OVER (PARTITION BY action, release) AS release_ns,
                    max(first_ns) OVER (PARTITION BY action, step, release) AS last_change_ns
                FROM _declared_budgets WHERE {chosen}
            )
            SELECT action, step, budget, release FROM declared
            -- A step may be opened in two places at once, of which only one states its budget.
            ORDER BY action, step NULLS FIRST, release_ns, last_ns >= last_change_ns,
                budget != '', last_ns, budget
        """)

    def findings(self, actions: Iterable[str]) -> pl.DataFrame:
        """The ids that a server gave to regressions, and when each may have begun."""
        chosen = literals(actions)
        return self._summary(f"FROM _findings WHERE action IN ({chosen}) ORDER BY earliest")

    def history(self) -> str | None:
        """The regressions that a server found, as JSON."""
        found = self._summary(f"SELECT value FROM _meta WHERE key = '{HISTORY}'")
        return str(found.item()) if len(found) else None

    def spans_received(self) -> int:
        """By the live collector, repeats included."""
        return int(self._summary("SELECT accepted + duplicate FROM _counts").item())

    def spans_dropped_by_senders(self) -> int:
        return int(self._summary("FROM _sender_drops").item())

    def recent_counts(self, hours: int) -> dict[str, int]:
        """The totals of `unsampled`, `lost` and each `refused: REASON` that rose so recently."""
        return dict(
            self._summary(f"""
            SELECT total.name, total.value FROM _counters AS total
            JOIN _counters AS latest ON latest.name = 'last ' || total.name
            WHERE to_timestamp(latest.value) > now() - INTERVAL {hours:d} HOUR
        """).rows()
        )

    def recent_tops(self) -> pl.DataFrame:
        """Among the latest spans, those that begin a request or are in none, by trace.

        A trace is `rootless` if none is a true root or an entry, and `overdue` if none is awaited.
        """
        return self._summary(f"""
            SELECT rootless, overdue, count(*) AS traces, mode(name) AS name FROM (
                SELECT arg_max(name, duration_ns) AS name,
                    NOT bool_or(
                        parent_id IN (0, span_id) OR kind IN (2, 5)
                        OR request_id IS NOT NULL AND contains(attributes, '"{ACTION}"')
                    ) AS rootless,
                    bool_or(imported OR batch <= coalesce((
                        SELECT value::INT FROM _meta WHERE key = '{stored_rules.COMPLETE}'
                    ), 0)) AS overdue
                FROM _recent_spans JOIN (SELECT batch, imported FROM _batches) USING (batch)
                WHERE coalesce(request_id, span_id) = span_id GROUP BY trace_hi, trace_lo
            ) GROUP BY ALL
        """)

    def services(self) -> list[str]:
        return self._summary("SELECT DISTINCT service FROM _resources ORDER BY 1")[:, 0].to_list()

    def recent_senders(self) -> pl.DataFrame:
        """The services behind about the latest 500,000 spans, the last to be heard from first."""
        return self._summary("""
            SELECT service, sum(counted.spans)::BIGINT AS spans, sum(strays)::BIGINT AS strays,
                max(arrived_at) AS arrived_at, max(newest) AS newest_span,
                arg_max(imported, batch) AS imported
            FROM (
                SELECT service, batch, count(*) AS spans, count(*) - count(request_id) AS strays,
                    max(started_at) AS newest
                FROM _recent_spans GROUP BY ALL
            ) AS counted JOIN _batches USING (batch)
            GROUP BY service ORDER BY max(arrived_at) DESC, service
        """)

    def recent_strays(self, most: int) -> pl.DataFrame:
        """Among those spans, the commonest names of those that belong to no request."""
        return self._summary(f"""
            SELECT service, name, count(*) AS spans FROM _recent_spans WHERE request_id IS NULL
            GROUP BY ALL ORDER BY spans DESC, service, name LIMIT {most:d}
        """)
