"""A load generator's results as requests. They have lengths, but no ids and no clock."""

import re
from dataclasses import astuple, dataclass

from tailgate import attributes as names
from tailgate_collector.decode import values
from tailgate_collector.decode.rows import Json, Rows, derived_id
from tailgate_collector.files.origin import Origin
from tailgate_collector.span_table import Kind, Status

NS_PER_S = 10**9

_START_NS = 1_577_836_800 * NS_PER_S  # 2020-01-01, UTC
_GAP_NS = 1_000_000
_SUFFIXES = re.compile(r"(_individual_responses)?(\.(jsonl?|ndjson|txt|gz|zstd?))*$", re.IGNORECASE)


@dataclass(frozen=True)
class Result:
    duration_ns: int
    first_chunk_ns: int  # 0 if none came
    input_tokens: int | None
    output_tokens: int | None
    error_type: str = ""  # empty on success
    error_message: str = ""


def file_label(origin: Origin) -> str:
    return (_SUFFIXES.sub("", origin.path.name) or origin.path.name) if origin.path else "stdin"


class Run:
    """Lays requests out one after another, as the action and service `tool`."""

    def __init__(self, rows: Rows, origin: Origin, tool: str, label: str, shared: Json) -> None:
        self._rows, self._tool = rows, tool
        self._shared = {names.OPERATION: "chat", names.PROVIDER: label, **shared}
        self._resource = values.to_json({names.SERVICE: tool, names.RELEASE: values.plain(label)})
        self._clock_ns = _START_NS
        self._trace_id = derived_id(tool, label, size=16)
        origin.releases.add(label)

    def add(self, result: Result) -> None:
        # Failures look alike, so an id also depends on every request before it.
        self._trace_id = derived_id(self._trace_id, *astuple(result), size=16)
        answered = result.first_chunk_ns > 0
        attributes = self._shared | {
            names.REQUEST_STREAM: True,
            names.INPUT_TOKENS: result.input_tokens,
            names.OUTPUT_TOKENS: result.output_tokens
            if answered or not result.error_type
            else None,
            names.TIME_TO_FIRST_CHUNK: result.first_chunk_ns / NS_PER_S if answered else None,
            names.ERROR_TYPE: result.error_type or None,
        }
        self._rows.add(
            ids=(self._trace_id, derived_id(self._trace_id), 0),
            times=(self._clock_ns, self._clock_ns + result.duration_ns),
            name=self._tool,
            kind=Kind.CLIENT.value,
            status=(Status.ERROR if result.error_type else Status.OK).value,
            status_message=result.error_message,
            attributes={k: values.plain(v) for k, v in attributes.items() if v is not None},
            resource=self._resource,
        )
        self._clock_ns += result.duration_ns + _GAP_NS
