"""Single requests that show a change: one from each side, near the percentile."""

from dataclasses import replace

from tailgate_analysis.change.model import Comparison, Finding
from tailgate_analysis.selection.scope import all_of, between
from tailgate_analysis.selection.source import Source
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.traces.lists import Request
from tailgate_sql.read.catalog import step_names
from tailgate_sql.text import literal

_NEAREST = 15
_REACH = 0.05  # of the percentile, which is itself some request's value


def example_of(traffic: Traffic, finding: Finding) -> Request | None:
    """A request from after the onset, near the percentile, in which the culprit step is slow."""
    return example(traffic.source, conditions_of(traffic, finding)[1], finding, is_candidate=True)


def conditions_of(traffic: Traffic, finding: Finding) -> tuple[str, str]:
    """SQL for the requests before and after it."""
    if traffic.selection.release:  # it was found among all releases
        whole = replace(traffic.selection, release=None, since=traffic.selection.since or "all")
        traffic = Traffic(traffic.source, whole)
    filters = all_of(traffic.scope.filters, traffic.action_filter(finding.action))
    return (
        all_of(filters, between(finding.baseline_from, finding.baseline_until)),
        all_of(filters, between(finding.candidate_from, finding.candidate_until)),
    )


def example(
    source: Source, condition: str, comparison: Comparison, *, is_candidate: bool
) -> Request | None:
    """Of the requests nearest that side's percentile, the candidate's with the most time in the
    culprit step, or the baseline's with the usual. Its `steps` are critical milliseconds."""
    level = comparison.candidate_ms if is_candidate else comparison.baseline_ms
    if level is None:
        return None
    column = f"{comparison.metric}_ms"
    low, high = (literal(level * (1 + reach)) for reach in (-_REACH, _REACH))
    rows = source.frame(f"""
        SELECT trace_id, span_id, action, release, started_at, duration_ms, ttft_ms, status,
            cold_start, phase_source, _step_ids, _step_critical_ns
        FROM _request_rows WHERE {column} BETWEEN {low} AND {high} AND {condition}
        ORDER BY abs({column} - {literal(level)}), started_at DESC LIMIT {_NEAREST}
    """).rows(named=True)
    names = step_names(source)
    for row in rows:
        times = zip(row.pop("_step_ids"), row.pop("_step_critical_ns"), strict=True)
        row["steps"] = {names[step]: ns / 1e6 for step, ns in times}
    if not rows or comparison.root_cause is None:
        return rows[0] if rows else None
    culprit = comparison.root_cause.step
    rows.sort(key=lambda row: -row["steps"].get(culprit, 0))
    return rows[0 if is_candidate else len(rows) // 2]
