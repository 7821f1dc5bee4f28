"""Holds the requests of one test to a budget, as `check` would."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from opentelemetry.trace import SpanKind

from tailgate.attributes import ACTION, TEST_CASE, UNSAMPLED
from tailgate.internal import Span, config, encode_request, encode_span, runtime
from tailgate_analysis.explain import breakdown
from tailgate_analysis.gate import Outcome, check_budgets
from tailgate_analysis.selection import BudgetsInForce, Selection, Source, Traffic
from tailgate_analysis.text import counted, listed, show_value
from tailgate_analysis.verdicts import statuses_of
from tailgate_budgets import Budget, Budgets, TailgateError, load
from tailgate_budgets.files import DEFAULT_NAME
from tailgate_budgets.model import COUNT_METRICS, MAX, TOKEN_METRICS
from tailgate_budgets.tables import read_budgets
from tailgate_budgets.values import BadEntry
from tailgate_cli.gate.baselines import temporary_store
from tailgate_cli.output.verdicts import describe_status
from tailgate_collector.decode import otlp_protobuf
from tailgate_sql.read import Filter

_SPANS_PER_CHUNK = 20_000
_ENTRY_KINDS = (SpanKind.SERVER, SpanKind.CONSUMER)


@contextmanager
def recording(root: Path, case: str) -> Iterator[Callable[..., None]]:
    """Spans are kept for the assertion, and still go wherever they were going.

    Requests are labelled as the test `case`, unless they name their own.
    """
    named = os.environ.get("TAILGATE_BUDGETS")
    budgets = load(named or (root / DEFAULT_NAME if (root / DEFAULT_NAME).exists() else None))
    spans: list[Span] = []
    previous = runtime.capture

    def keep(span: Span) -> None:
        given = span.all_attributes()
        is_request = not span.parent_id or ACTION in given or span.spec.kind in _ENTRY_KINDS
        if is_request and TEST_CASE not in given:
            span.tags = {**(span.tags or {}), TEST_CASE: case}  # it has ended, so not by `mark`
        spans.append(span)
        if previous:
            previous(span)
        elif runtime.exporter:
            runtime.exporter.emit(span)

    def assert_budget(action: str, *, allow_unclear: bool = False, **ceilings: Any) -> None:
        __tracebackhide__ = True
        with temporary_store(_tables(spans[:]), budgets.rules) as client:
            fault = _fault(Source(client, lambda: budgets), action, ceilings, allow_unclear)
        if fault:
            raise AssertionError(fault)

    if os.environ.get("TAILGATE_ENDPOINT"):  # as under `tailgate run`
        runtime.before_trace()
    elif not runtime.configured:
        runtime.bridge.take_others(True)
    runtime.capture = keep
    runtime.connect()
    try:
        yield assert_budget
    finally:
        runtime.capture = previous
        runtime.connect()


def _tables(spans: Sequence[Span]) -> Iterator[pl.DataFrame]:
    resource = config.default_resource() | config.resource_of({}, {}) | {UNSAMPLED: True}
    resource |= runtime.exporter.resource() if runtime.exporter else {}
    for start in range(0, len(spans), _SPANS_PER_CHUNK):
        scopes = defaultdict(list)
        for span in spans[start : start + _SPANS_PER_CHUNK]:
            scopes[span.spec.scope].append(encode_span(span))
        yield otlp_protobuf.to_spans([otlp_protobuf.parse(encode_request(resource, scopes))])


def _fault(source: Source, action: str, ceilings: Mapping[str, Any], lenient: bool) -> str | None:
    traffic = Traffic(source, Selection(action=action, environment="all", since="all"))
    if ceilings:
        traffic.budgets = BudgetsInForce(_inline(action, ceilings).lines(), {})
    if not traffic.scope.requests:
        made = source.reader.counts(Filter(), by=["action"])["action"].sort()
        return f"This test finished no {action!r} request; it finished: {listed(made) or 'none'}."
    if not statuses_of(traffic):
        return f'{action!r} has no budget in the file or in code; give one here, as max="1s".'
    result = check_budgets(traffic, allow_unclear=lenient)
    if result.outcome is Outcome.PASS:
        return None
    lines = [describe_status(status) for status in result.breached or result.unsettled]
    wanting = [s.budget for s in result.unsettled if s.more_requests and s.budget.unit == "ms"]
    if wanting and not result.breached:
        lines.append(f"Make more requests, or assert a plain maximum: {_as_maximum(wanting[0])}.")
    is_about_quality = all(s.budget.is_floor for s in result.breached or result.unsettled)
    return "\n".join([*lines, *([] if is_about_quality else _steps(traffic, action))])


def _inline(action: str, ceilings: Mapping[str, Any]) -> Budgets:
    table = dict(ceilings)
    if "max" in table and not any(key.startswith("p") for key in table):

        def at_maximum(value: object) -> object:
            return value if isinstance(value, dict) else {"max": value}

        timed = (*TOKEN_METRICS, "longest_gap", *COUNT_METRICS)
        table |= {key: at_maximum(table[key]) for key in timed if key in table}
        if isinstance(steps := table.get("steps"), dict):
            table["steps"] = {step: at_maximum(value) for step, value in steps.items()}
    try:
        inline = read_budgets({"actions": {action: table}})
    except BadEntry as error:
        raise TailgateError(f"tailgate_budget: {error}") from None
    if settings := inline.actions[action].model_fields_set - {"lines"}:
        raise TailgateError(f"tailgate_budget takes ceilings; put {listed(settings)} in the file")
    return inline


def _as_maximum(budget: Budget) -> str:
    ceiling = f"{budget.target:g}ms"
    given = f'"{ceiling}"' if budget.public_metric == "duration" else f'{{"max": "{ceiling}"}}'
    key = "max" if budget.public_metric == "duration" else budget.metric
    return f"tailgate_budget({budget.action!r}, {key}={given})"


def _steps(traffic: Traffic, action: str) -> Iterator[str]:
    ceilings = traffic.budgets.ceilings(action)
    percent = MAX if set(ceilings) == {MAX} else traffic.budgets.main_percentile(action)
    steps = breakdown(traffic, action, [percent]).sort("critical_ms", descending=True)
    where = "in the slowest" if percent == 100 else f"at p{percent:g}"
    yield f"Critical path {where} of {counted(traffic.scope.requests, 'request')}:"
    for step, ms, share in steps.select("step", "critical_ms", "share").rows():
        yield f"  {show_value(ms):>9} {share:4.0%}  {step}"
