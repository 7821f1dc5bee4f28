"""Langfuse: a downloaded trace, the API's traces and observations, and exported observations."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, ClassVar

from tailgate import attributes as names
from tailgate_collector.decode import validity, values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.rows import Json, Rows, as_integer, as_text, checked_ids
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files import fields
from tailgate_collector.files.by_trace import ByTrace
from tailgate_collector.files.fields import NS_PER_S, mapping, present
from tailgate_collector.files.formats import langfuse_turns as turns
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.files.late_scores import NO_NUMBER, NO_TRACE, WORDED_TYPES, add_late_score
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.whole_trace import Span, extend_unfinished

_OPERATIONS = {"generation": "chat", "embedding": "embeddings"}
_SNAKE = re.compile("_([a-z])")
_OBSERVATIONS = {"observations": Split(needs="name")}
_ROOT_MARKS = ("langfuse.internal.as_root", "langfuse.internal.is_app_root")
_TRUE = (True, "true", "True")
_FIELDS = {
    *("id", "traceId", "parentObservationId", "isRootObservation", "isAppRoot", "projectId"),
    *("type", "name", "traceName", "level", "statusMessage", "release", "environment"),
    *("startTime", "endTime", "completionStartTime", "latency", "model", "providedModelName"),
    *("usage", "usageDetails", "providedUsageDetails", "inputUsage", "outputUsage"),
    *("promptTokens", "completionTokens", *turns.OF_TRACE),
}
_USAGE_FIELDS = {
    "input": ("inputUsage", "promptTokens"),
    "output": ("outputUsage", "completionTokens"),
}


class Langfuse(JsonFormat):
    name = "Langfuse"
    splits: ClassVar = {**_OBSERVATIONS, "trace": Split(_OBSERVATIONS), "data": Split()}

    def __init__(self, rows: Rows, origin: Origin) -> None:
        super().__init__(rows, origin)
        self._waiting = ByTrace()
        self._scores: list[Any] = []  # the last document's, which each of its pieces repeats

    def matches(self, document: Json) -> bool:
        return document.get("observations") == [] or any(
            _is_observation(record) or _is_trace(record) for record, _ in _records(document)
        )

    def add(self, document: Json) -> None:
        for record, in_whole_trace in _records(document):
            if _is_trace(record):
                if trace_id := fields.trace_id(record["id"]):
                    self._waiting.add(trace_id, (True, _trimmed(record)))
                    self._add_scores(record.get("scores"), record["id"])
            elif _is_observation(record) or "id" in record:
                with self.rows.refusing():
                    observation = _trimmed(record) | {"inWholeTrace": in_whole_trace}
                    self._waiting.add(_ids(observation)[0], (False, observation))
            else:
                self._add_scores(record.get("scores"), None)

    def finish(self) -> Iterator[None]:
        for trace_id, records in self._waiting.traces():
            trace: Json = next((record for is_trace, record in records if is_trace), {})
            # A download lists each observation twice.
            observations = {_ids(item)[1:]: item for is_trace, item in records if not is_trace}
            if not observations:
                self.origin.note("a trace has no observations and was left out; export those.")
            spans = self._spans(observations, trace)
            if self.origin.is_page and self.origin.pages and not trace:
                self.origin.pages.traces.add(trace_id)
                if any(map(turns.is_named_apart, spans)):
                    self.origin.pages.named_apart.add(trace_id)
            else:
                spans = self._with_roots(trace_id, spans, trace)
            for span in spans:
                span.add_to(self.rows, trace_id)
            yield

    def _add_scores(self, scores: Any, of_trace: Any) -> None:
        if not isinstance(scores, list) or (scores and scores == self._scores):
            return
        self._scores = scores
        # A list of traces has only their scores' ids.
        for score in (item for item in scores if isinstance(item, dict)):
            value, name = score.get("value"), score.get("name")
            trace_id = fields.trace_id(score.get("traceId", of_trace))
            kind = score.get("dataType", score.get("data_type"))
            if not trace_id:
                self.origin.counts[NO_TRACE] += 1
            elif kind in WORDED_TYPES or not isinstance(value, int | float) or not name:
                self.origin.counts[NO_NUMBER] += 1
            else:
                with self.rows.refusing():
                    given_ns = fields.time_ns(score.get("updatedAt") or score.get("timestamp"))
                    number = values.plain(int(value) if isinstance(value, bool) else value)
                    add_late_score(self.rows, trace_id, as_text(name), number, given_ns)

    def _spans(self, observations: dict[tuple[int, int], Json], trace: Json) -> list[Span]:
        own_ids = {span_id for span_id, _ in observations}
        spans: list[Span] = []
        for (span_id, parent_id), item in observations.items():
            # In a part of a trace, an absent parent may yet come with another part.
            is_top = parent_id not in own_ids and (item["inWholeTrace"] or item["isMarkedRoot"])
            with self.rows.refusing():
                spans.append(_span(span_id, 0 if is_top else parent_id, item, trace))
        extend_unfinished(spans)
        _adopt_strays(spans)
        return spans

    def _with_roots(self, trace_id: int, spans: list[Span], trace: Json) -> list[Span]:
        found = turns.find_turns([span for span in spans if not span.parent_id], spans)
        is_only_turn = len(found) == 1
        if len(found) > 1:
            self.origin.counts["traces with several turns, each of which is a request"] += 1
        elif found and "projectId" in trace:  # only in a download is `latency` sure to be seconds
            with self.rows.refusing():
                latency_ns = as_integer(trace.get("latency"), NS_PER_S)
                found[0].end_ns = max(found[0].end_ns, found[0].tops[0].start_ns + latency_ns)
        by_id = {span.id: span for span in spans}
        for turn in found:
            if turns.needs_root(turn, is_only_turn):
                root_id = turns.root_id(trace_id, None if is_only_turn else turn.tops[0])
                by_id |= {span.id: span for span in turns.with_root(turn, root_id)}
        return list(by_id.values())


def _adopt_strays(spans: list[Span]) -> None:
    """A top whose parent was filtered out belongs to the true root that was running then."""
    roots = [s for s in spans if not s.parent_id and turns.OUTER_PARENT not in s.attributes]
    for stray in (span for span in spans if turns.OUTER_PARENT in span.attributes):
        around = (root.id for root in roots if root.start_ns <= stray.start_ns < root.end_ns)
        stray.parent_id = next(around, 0)


def _records(document: Json) -> Iterator[tuple[Json, bool]]:
    """Each object, and whether it is among all the observations of its trace."""
    data = document.get("data")
    for holder in [document, document.get("trace"), *(data if isinstance(data, list) else ())]:
        if isinstance(holder, dict):
            yield holder, False
            if isinstance(inner := holder.get("observations"), list):
                yield from ((item, True) for item in inner if isinstance(item, dict))


def _is_observation(record: Json) -> bool:
    keys = record.keys()
    return keys >= {"id", "type", "traceId", "startTime"} or (
        keys >= {"id", "type", "trace_id", "start_time"}
    )


def _is_trace(record: Json) -> bool:
    own = not record.keys().isdisjoint(("observations", "bookmarked", "htmlPath"))
    return own and record.keys() >= {"id", "timestamp"}


@lru_cache(maxsize=256)
def _camel_case(key: str) -> str:
    return _SNAKE.sub(lambda letter: letter[1].upper(), key)


def _trimmed(record: Json) -> Json:
    """The fields that are read, in camelCase."""
    renamed = zip(map(_camel_case, record), record.values(), strict=True)
    trimmed = {key: value for key, value in renamed if key in _FIELDS}
    metadata = mapping(record.get("metadata"))
    trimmed["metadata"] = mapping(metadata.get("resourceAttributes"))
    marks = [*map(mapping(metadata.get("attributes")).get, _ROOT_MARKS)]
    marks += trimmed.get("isRootObservation"), trimmed.get("isAppRoot")
    trimmed["isMarkedRoot"] = any(mark in _TRUE for mark in marks)
    return {key: values.plain(value) for key, value in trimmed.items()}


def _ids(item: Json) -> tuple[int, int, int]:
    trace_id, parent = item.get("traceId"), item.get("parentObservationId")
    return checked_ids(fields.trace_id(trace_id), any_id(item.get("id"), 8), any_id(parent, 8))


def _span(span_id: int, parent_id: int, item: Json, trace: Json) -> Span:
    kind = as_text(item.get("type")).lower()
    start, end = item.get("startTime"), item.get("endTime")
    if not start:
        raise BadSpan(validity.NO_START)
    failed = item.get("level") == "ERROR"
    attributes: Json = {turns.TYPE: kind or "span"}
    if kind in _OPERATIONS:
        attributes |= _model_call(item, kind)
    if not parent_id:
        attributes |= {key: trace.get(of) or item.get(of) for of, key in turns.OF_TRACE.items()}
        attributes[turns.TRACE_NAME] = trace.get("name") or item.get("traceName")
        attributes[turns.OUTER_PARENT] = item.get("parentObservationId")
    start_ns = fields.time_ns(start)
    end_ns = fields.time_ns(end or item.get("completionStartTime") or start)
    if not end:
        end_ns = max(start_ns, end_ns)
        if kind != "event":
            attributes[names.UNFINISHED] = True
    validity.check_times(start_ns, end_ns)
    return Span(
        id=span_id,
        parent_id=parent_id,
        name=as_text(item.get("name")) or kind,
        start_ns=start_ns,
        end_ns=end_ns,
        failed=failed,
        message=as_text(item.get("statusMessage")),
        attributes=present(attributes),
        resource=_resource(item, trace),
    )


def _model_call(item: Json, kind: str) -> Json:
    counts = {k: n for k, given in _usage(item).items() if (n := fields.count(given)) is not None}
    first_chunk = item.get("completionStartTime")
    return {
        names.OPERATION: _OPERATIONS[kind],
        names.REQUEST_MODEL: item.get("model") or item.get("providedModelName"),
        names.INPUT_TOKENS: _total(counts, "input"),
        names.OUTPUT_TOKENS: _total(counts, "output"),
        names.CACHED_TOKENS: _total(counts, "cache_read", "cached"),
        names.REASONING_TOKENS: _total(counts, "reasoning"),
        "langfuse.observation.usage_details": values.to_json(counts) if counts else None,
        "langfuse.observation.completion_start_time": (
            fields.moment(first_chunk).isoformat() if first_chunk else None
        ),
    }


def _usage(item: Json) -> Json:
    if details := mapping(item.get("usageDetails")) or mapping(item.get("providedUsageDetails")):
        return present(details)
    usage = {}
    for side, keys in _USAGE_FIELDS.items():
        given = [mapping(item, "usage").get(side), *map(item.get, keys)]
        usage[side] = next(filter(fields.count, given), 0)
    return usage if any(usage.values()) else {}  # Langfuse writes zeros when it was told nothing


def _total(counts: Json, *words: str) -> int | None:
    """Langfuse counts each token under one key, so `input` leaves out `input_cache_read`."""
    parts = [count for key, count in counts.items() if any(w in key for w in words)]
    return sum(parts) if parts else None


def _resource(item: Json, trace: Json) -> str:
    resource = mapping(item["metadata"] or trace.get("metadata"))
    own = {f"langfuse.{key}": trace.get(key) or item.get(key) for key in ("release", "environment")}
    return values.to_json(present(resource) | present(own))
