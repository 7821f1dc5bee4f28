"""Langfuse: a downloaded trace, the API's traces and observations, and exported observations."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from tailgate import attributes as names
from tailgate_collector.decode import validity, values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.rows import (
    Json,
    Rows,
    as_integer,
    as_text,
    checked_ids,
    derived_id,
)
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files.by_trace import ByTrace
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.files.late_scores import add_late_score
from tailgate_collector.files.origin import Origin
from tailgate_collector.span_table import Kind, Status

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OPERATIONS = {"generation": "chat", "embedding": "embeddings"}
_UUID = re.compile("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_COUNT = re.compile(r"[0-9]{1,18}(\.0+)?")  # pandas saves a column with gaps as floats
_SNAKE = re.compile("_([a-z])")
_OBSERVATIONS = {"observations": Split(needs="name")}
_OF_TRACE = {"userId": "user.id", "sessionId": "session.id", "tags": "langfuse.trace.tags"}


class Langfuse(JsonFormat):
    name = "Langfuse"
    splits: ClassVar = {**_OBSERVATIONS, "trace": Split(_OBSERVATIONS), "data": Split()}

    def __init__(self, rows: Rows, origin: Origin) -> None:
        super().__init__(rows, origin)
        self._waiting = ByTrace()

    def matches(self, document: Json) -> bool:
        return document.get("observations") == [] or any(
            _is_observation(record) or _is_trace(record) for record in _records(document)
        )

    def add(self, document: Json) -> None:
        for record in _records(document):
            if _is_trace(record):
                if trace_id := _trace_id(record["id"]):
                    self._waiting.add(trace_id, (True, _trimmed(record)))
                    self._add_scores(trace_id, record.get("scores"))
            elif _is_observation(record) or "id" in record:
                with self.rows.refusing():
                    observation = _trimmed(record)
                    self._waiting.add(_ids(observation)[0], (False, observation))

    def finish(self) -> Iterator[None]:
        for trace_id, records in self._waiting.traces():
            trace: Json = next((record for is_trace, record in records if is_trace), {})
            # A download lists each observation twice.
            observations = {_ids(item): item for is_trace, item in records if not is_trace}
            if not observations:
                self.origin.note("a trace has no observations and was left out; export those.")
            tops = [item for ids, item in observations.items() if not ids[2]]
            root_id = self._add_root(trace_id, trace, tops, list(observations.values()))
            for (_, span_id, parent_id), item in observations.items():
                with self.rows.refusing():
                    self._add_observation((trace_id, span_id, parent_id or root_id), item, trace)
            yield

    def _add_scores(self, trace_id: int, scores: Any) -> None:
        """A list of traces has only their scores' ids, and a category is no number."""
        for score in scores if isinstance(scores, list) else ():
            if not isinstance(score, dict) or score.get("dataType") == "CATEGORICAL":
                continue
            if isinstance(value := score.get("value"), int | float) and score.get("name"):
                with self.rows.refusing():
                    given_ns = _nanoseconds(score.get("updatedAt") or score.get("timestamp"))
                    name = as_text(score["name"])
                    add_late_score(self.rows, trace_id, name, values.plain(value), given_ns)

    def _add_root(self, trace_id: int, trace: Json, tops: list[Json], every: list[Json]) -> int:
        """Older SDKs have no span for the trace itself. Returns the added one's id, or 0."""
        name = tops and (trace.get("name") or tops[0].get("traceName"))
        if not tops or (len(tops) == 1 and name in (None, "", tops[0].get("name"))):
            return 0
        root_id = derived_id(trace_id, "langfuse")
        with self.rows.refusing():
            # One unfinished observation leaves the request's length unknown.
            starts, ends = zip(*map(_times, every), strict=True)
            latency_ns = as_integer(trace.get("latency"), 10**9) if _is_download(trace) else 0
            self.rows.add(
                ids=(trace_id, root_id, 0),
                times=(min(starts), max(*ends, min(starts) + latency_ns)),
                name=as_text(name) or "trace",
                kind=Kind.INTERNAL.value,
                status=Status.UNSET.value,
                attributes=_present({key: trace.get(field) for field, key in _OF_TRACE.items()}),
                resource=_resource(min(tops, key=_ids), trace),
            )
        return root_id

    def _add_observation(self, ids: tuple[int, int, int], item: Json, trace: Json) -> None:
        kind = as_text(item.get("type")).lower()
        attributes = {"langfuse.observation.type": kind or None}
        if kind in _OPERATIONS:
            attributes |= _model_call(item, kind)
        if not ids[2]:
            attributes |= {key: trace.get(field) for field, key in _OF_TRACE.items()}
        self.rows.add(
            ids=ids,
            times=_times(item),
            name=as_text(item.get("name")) or kind,
            kind=Kind.INTERNAL.value,
            status=(Status.ERROR if item.get("level") == "ERROR" else Status.UNSET).value,
            status_message=as_text(item.get("statusMessage")),
            attributes=_present(attributes),
            resource=_resource(item, trace),
        )


def _records(document: Json) -> Iterator[Json]:
    data = document.get("data")
    for holder in [document, document.get("trace"), *(data if isinstance(data, list) else ())]:
        if isinstance(holder, dict):
            yield holder
            if isinstance(inner := holder.get("observations"), list):
                yield from (item for item in inner if isinstance(item, dict))


def _is_observation(record: Json) -> bool:
    keys = record.keys()
    return keys >= {"id", "type", "traceId", "startTime"} or (
        keys >= {"id", "type", "trace_id", "start_time"}
    )


def _is_trace(record: Json) -> bool:
    own = not record.keys().isdisjoint(("observations", "bookmarked", "htmlPath"))
    return own and record.keys() >= {"id", "timestamp"}


def _is_download(trace: Json) -> bool:
    """Only there is `latency` sure to be in seconds."""
    return "projectId" in trace


def _trimmed(record: Json) -> Json:
    """In camelCase, without prompts and answers."""
    trimmed = {
        _SNAKE.sub(lambda letter: letter[1].upper(), key) if "_" in key else key: value
        for key, value in record.items()
        if key not in ("input", "output", "observations", "scores")
    }
    trimmed["metadata"] = _mapping(_mapping(record.get("metadata")).get("resourceAttributes"))
    return {key: values.plain(value) for key, value in trimmed.items()}


def _mapping(value: Any) -> Json:
    """Exports write some objects as JSON text."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {}


def _trace_id(written: Any) -> int | None:
    is_uuid = isinstance(written, str) and _UUID.fullmatch(written)
    return any_id(written.replace("-", "") if is_uuid else written, 16)


def _ids(item: Json) -> tuple[int, int, int]:
    trace_id, parent = item.get("traceId"), item.get("parentObservationId")
    return checked_ids(_trace_id(trace_id), any_id(item.get("id"), 8), any_id(parent, 8))


def _times(item: Json) -> tuple[int, int]:
    start, end = item.get("startTime"), item.get("endTime")
    if not start:
        raise BadSpan(validity.NO_START)
    if not end and str(item.get("type")).lower() != "event":
        raise BadSpan(validity.NO_END)
    return _nanoseconds(start), _nanoseconds(end or start)


def _nanoseconds(written: Any) -> int:
    return (_moment(written) - _EPOCH) // timedelta(microseconds=1) * 1000


def _moment(written: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(as_text(written).strip())
    except ValueError:
        raise BadSpan(validity.WRONG_TYPE) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _model_call(item: Json, kind: str) -> Json:
    usage = _mapping(item.get("usageDetails")) or {
        side: _mapping(item.get("usage")).get(side, item.get(older))
        for side, older in (("input", "promptTokens"), ("output", "completionTokens"))
    }
    counts = {key: as_integer(n) for key, n in _present(usage).items() if _COUNT.fullmatch(str(n))}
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
            _moment(first_chunk).isoformat() if first_chunk else None
        ),
    }


def _total(counts: Json, *words: str) -> int | None:
    """Langfuse counts each token under one key, so `input` leaves out `input_cache_read`."""
    parts = [count for key, count in counts.items() if any(w in key for w in words)]
    return sum(parts) if parts else None


def _present(attributes: Json) -> values.Attributes:
    present: values.Attributes = {}
    for key, value in attributes.items():
        if value not in (None, "", []):
            values.put(present, key, values.plain(value))
    return present


def _resource(item: Json, trace: Json) -> str:
    resource = _mapping(item["metadata"] or trace.get("metadata"))
    own = {f"langfuse.{key}": trace.get(key) or item.get(key) for key in ("release", "environment")}
    return values.to_json(_present(resource) | _present(own))
