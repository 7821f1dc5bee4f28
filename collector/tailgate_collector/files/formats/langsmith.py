"""LangSmith's runs: from its API, its SDK or its bulk export, flat or with `child_runs`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from tailgate import attributes as names
from tailgate_collector.decode import validity, values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.rows import Json, Rows, as_object, as_text, checked_ids, event
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files import fields
from tailgate_collector.files.by_trace import ByTrace
from tailgate_collector.files.fields import NS_PER_S, count, mapping, present
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.files.literals import parse_literal
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.whole_trace import Span, extend_unfinished

_LISTS = ("runs", "items")
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")
_EXCEPTION = re.compile(r"([A-Z]\w*)\(")  # an error is its exception's repr, then the traceback


class LangSmith(JsonFormat):
    name = "LangSmith"
    splits: ClassVar = dict.fromkeys(_LISTS, Split())

    def __init__(self, rows: Rows, origin: Origin) -> None:
        super().__init__(rows, origin)
        self._waiting = ByTrace()

    def matches(self, document: Json) -> bool:
        runs = _runs(document)
        return bool(runs) and isinstance(runs[0], dict) and _is_run(runs[0])

    def add(self, document: Json) -> None:
        pending: list[tuple[Any, Any, Any]] = [(run, None, None) for run in _runs(document)]
        while pending:
            written, outer_trace, outer_run = pending.pop()
            with self.rows.refusing():
                run = as_object(written)
                trace, own, parent = _ids(run, outer_trace, outer_run)
                pending += ((child, trace, own) for child in _listed(run.get("child_runs")))
                trace_id, *ids = checked_ids(
                    fields.trace_id(trace), any_id(own, 8), any_id(parent, 8)
                )
                self._waiting.add(trace_id, vars(_span(run, *ids)))

    def finish(self) -> Iterator[None]:
        for trace_id, records in self._waiting.traces():
            spans = [Span(**record) for record in records]
            extend_unfinished(spans)
            for span in spans:
                span.add_to(self.rows, trace_id)
            yield


def _runs(document: Json) -> list[Any]:
    return next((each for each in map(document.get, _LISTS) if isinstance(each, list)), [document])


def _is_run(record: Json) -> bool:
    return "run_type" in record and "start_time" in record


def _listed(value: Any) -> list[Any]:
    """Tables hold a list as text."""
    with suppress(ValueError):
        value = parse_literal(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else []


def _ids(run: Json, outer_trace: Any, outer_run: Any) -> tuple[Any, Any, Any]:
    """The trace's, the run's and its parent's. A trace has the id of its root run."""
    own = run.get("id") or run.get("run_id")
    path = [part.partition("Z")[2] for part in as_text(run.get("dotted_order")).split(".")]
    above = path[:-1] or _listed(run.get("parent_run_ids"))
    parent = run.get("parent_run_id") or outer_run or (above[-1] if above else None)
    return run.get("trace_id") or outer_trace or (above[0] if above else parent or own), own, parent


def _span(run: Json, span_id: int, parent_id: int) -> Span:
    if not run.get("start_time"):
        raise BadSpan(validity.NO_START)
    kind, status = as_text(run.get("run_type")).lower(), as_text(run.get("status")).lower()
    error = str(run.get("error") or run.get("error_preview") or "")
    metadata = mapping(run, "extra", "metadata") | mapping(run, "metadata")
    start_ns = fields.time_ns(run["start_time"])
    first_token_ns = _first_token_ns(run)
    attributes = _labels(run, metadata) | {"langsmith.span.kind": kind}
    if kind == "llm":
        attributes |= _model_call(run, metadata)
        if first_token_ns:
            attributes[names.TIME_TO_FIRST_CHUNK] = (first_token_ns - start_ns) / NS_PER_S
    # A graph that pauses for input is interrupted too, and has not failed.
    if status == "cancelled" or (status == "interrupted" and _is_abort(error)):
        attributes[names.CANCELLED] = True
    if run.get("end_time"):
        end_ns = fields.time_ns(run["end_time"])
    else:
        end_ns = max(start_ns, first_token_ns)
        attributes[names.UNFINISHED] = True
    raised = _EXCEPTION.match(error)
    resource = {
        names.RELEASE: metadata.get("revision_id"),
        names.ENVIRONMENT: metadata.get("environment"),
    }
    return Span(
        id=span_id,
        parent_id=parent_id,
        name=as_text(run.get("name")) or kind,
        start_ns=start_ns,
        end_ns=end_ns,
        failed=status == "error" or (bool(error) and status != "interrupted"),
        message=error,
        attributes=present(attributes),
        resource=values.to_json(present(resource)),
        events=[event("exception", end_ns, {"exception.type": raised[1]})] if raised else None,
    )


def _is_abort(error: str) -> bool:
    return bool(error) and not error.startswith(_PAUSES)


def _labels(run: Json, metadata: Json) -> Json:
    labels = {
        f"langsmith.metadata.{key}": value
        for key, value in metadata.items()
        if not isinstance(value, dict | list)
    }
    for name in mapping(run, "feedback_stats"):
        labels[names.SCORE_PREFIX + name] = mapping(run, "feedback_stats", name).get("avg")
    return labels | {"langsmith.span.tags": _listed(run.get("tags"))}


def _first_token_ns(run: Json) -> int:
    """0 if there is none. Only the server fills in `first_token_time`."""
    events = (as_object(item) for item in _listed(run.get("events")))
    tokens = (item.get("time") for item in events if item.get("name") == "new_token")
    first = run.get("first_token_time") or next(tokens, None)
    return fields.time_ns(first) if first else 0


def _model_call(run: Json, metadata: Json) -> Json:
    """Every run has the token totals of those inside it, so only a model call's are read."""
    parameters = mapping(run, "extra", "invocation_params")
    model = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name")
    attributes = {
        names.OPERATION: "chat",
        names.REQUEST_MODEL: model,
        names.PROVIDER: metadata.get("ls_provider"),
    }
    for usage in (
        run,
        mapping(metadata, "usage_metadata"),
        mapping(run, "outputs", "usage_metadata"),
        mapping(run, "outputs", "llm_output", "token_usage"),
    ):
        tokens = _tokens(usage)
        if any(tokens.values()):  # LangSmith writes zeros when it was told nothing
            return attributes | tokens
    return attributes


def _tokens(usage: Json) -> Json:
    details: Json = {}
    for side in ("prompt", "input", "completion", "output"):
        given = mapping(usage, f"{side}_token_details")
        details |= mapping(given, "raw") or given
    return {
        names.INPUT_TOKENS: count(usage.get("prompt_tokens", usage.get("input_tokens"))),
        names.OUTPUT_TOKENS: count(usage.get("completion_tokens", usage.get("output_tokens"))),
        names.CACHED_TOKENS: count(details.get("cache_read")),
        names.REASONING_TOKENS: count(details.get("reasoning")),
    }
