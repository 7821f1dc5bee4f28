"""A load generator's results as requests. They have no ids, and some have no clock."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tailgate import attributes as names
from tailgate_collector.decode import values
from tailgate_collector.decode.rows import Json, Rows, derived_id
from tailgate_collector.files.fields import MADE_UP_START_NS, NS_IN, NS_PER_S, mapping
from tailgate_collector.files.origin import Origin
from tailgate_collector.span_table import Kind, Status

WARM_UP = "requests skipped for being in the warm-up or cool-down"

_GAP_NS = 1_000_000
_SUFFIXES = re.compile(r"(_individual_responses)?(\.(jsonl?|ndjson|txt|gz|zstd?))*$", re.IGNORECASE)
_MAX_SUMMARY_BYTES = 1024 * 1024
_SAMPLING_RANGE = 2**56


@dataclass(frozen=True)
class Result:
    duration_ns: int
    first_chunk_ns: int  # 0 if none came
    input_tokens: int | None
    output_tokens: int | None
    error_type: str = ""  # empty on success
    error_message: str = ""
    start_ns: int | None = None  # without one, it follows the request before it
    first_text_ns: int = 0  # later than the first chunk if the model reasoned first
    attributes: Json = field(default_factory=dict)


def file_label(origin: Origin) -> str:
    return (_SUFFIXES.sub("", origin.path.name) or origin.path.name) if origin.path else "stdin"


def read_summary(path: Path) -> Json:
    """The file that a tool writes beside its requests. Empty if there is none."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and path.stat().st_size <= _MAX_SUMMARY_BYTES:
            return mapping(json.loads(path.read_bytes()))
    return {}


class Run:
    """Adds requests of the action and service `tool`, and of the release `label`."""

    def __init__(self, rows: Rows, origin: Origin, tool: str, label: str, shared: Json) -> None:
        self._rows, self._origin, self._tool = rows, origin, tool
        self._shared = {names.OPERATION: "chat", names.PROVIDER: label, **shared}
        self._resource = values.to_json({names.SERVICE: tool, names.RELEASE: values.plain(label)})
        self._clock_ns = MADE_UP_START_NS
        self._trace_id = derived_id(tool, label, size=16)
        origin.releases.add(label)

    def add(self, result: Result, sampled_share: float = 1) -> None:
        # Failures look alike, so an id also depends on every request before it.
        times = result.duration_ns, result.first_chunk_ns
        tokens = result.input_tokens, result.output_tokens
        error = result.error_type, result.error_message
        self._trace_id = derived_id(self._trace_id, *times, *tokens, *error, size=16)
        start_ns = result.start_ns
        if start_ns is None:
            start_ns = self._clock_ns
            self._origin.lacks_arrivals = True
        attributes = self._shared | _attributes(result)
        threshold = _SAMPLING_RANGE - math.ceil(sampled_share * _SAMPLING_RANGE)
        self._rows.add(
            ids=(self._trace_id, derived_id(self._trace_id), 0),
            times=(start_ns, start_ns + result.duration_ns),
            name=self._tool,
            kind=Kind.CLIENT.value,
            status=(Status.ERROR if result.error_type else Status.OK).value,
            status_message=result.error_message,
            trace_state=f"ot=th:{threshold:014x}" if threshold else "",
            attributes={k: values.plain(v) for k, v in attributes.items() if v is not None},
            resource=self._resource,
        )
        self._clock_ns = start_ns + result.duration_ns + _GAP_NS


def _attributes(result: Result) -> Json:
    answered = result.first_chunk_ns > 0
    attributes: Json = {
        names.REQUEST_STREAM: True,
        names.INPUT_TOKENS: result.input_tokens,
        names.OUTPUT_TOKENS: result.output_tokens if answered or not result.error_type else None,
        names.TIME_TO_FIRST_CHUNK: result.first_chunk_ns / NS_PER_S if answered else None,
        names.ERROR_TYPE: result.error_type or None,
    }
    if result.first_text_ns > result.first_chunk_ns > 0:
        attributes[names.CALL_FIRST_REASONING_MS] = result.first_chunk_ns / NS_IN["ms"]
        attributes[names.CALL_FIRST_TOKEN_MS] = result.first_text_ns / NS_IN["ms"]
    return attributes | result.attributes
