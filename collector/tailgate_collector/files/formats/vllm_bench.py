"""What `vllm bench serve --save-result --save-detailed` writes: a list for each measure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tailgate import attributes as names
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Json, Rows, as_count, as_list, as_nanoseconds, as_text
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files.fields import MADE_UP_START_NS, NO_DATES
from tailgate_collector.files.formats.benchmark_run import Result, Run, file_label
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.origin import Origin

_MEASURES = ("ttfts", "itls", "input_lens", "output_lens", "errors")
_SETTINGS = ("backend", "label", "date", "request_rate", "max_concurrency")


class VllmBench(JsonFormat):
    name = "vllm bench serve results"

    def __init__(self, rows: Rows, origin: Origin) -> None:
        super().__init__(rows, origin)
        self._runs = 0

    def matches(self, document: Json) -> bool:
        keys = document.keys()
        return keys >= {"ttfts", "itls"} or keys >= {"completed", "request_throughput"}

    def summary(self, document: Json) -> str:
        if "ttfts" in document:
            return ""
        return (
            "a summary from vllm bench serve, which has no single requests; "
            "run it again with --save-result --save-detailed"
        )

    def add(self, document: Json) -> None:
        self._runs += 1  # --append-result puts several in a file
        label = file_label(self.origin) + (f"#{self._runs}" if self._runs > 1 else "")
        shared = {f"vllm.bench.{key}": document.get(key) for key in _SETTINGS}
        shared[names.REQUEST_MODEL] = document.get("model_id")
        if document.get("backend") in ("vllm", "openai"):
            shared[names.OPERATION] = "text_completion"
        requests = _requests(document)
        run = Run(self.rows, self.origin, "vllm_bench", label, shared)
        for measures, start_ns in zip(requests, self._starts_ns(document), strict=True):
            with self.rows.refusing():
                run.add(replace(_result(*measures), start_ns=start_ns))

    def _starts_ns(self, document: Json) -> Sequence[int | None]:
        """They are on the client's monotonic clock, so only the gaps between them are known."""
        written, requests = document.get("start_times"), len(document["ttfts"])
        if not written:
            return [None] * requests
        try:
            starts = [as_nanoseconds(start) for start in as_list(written)]
        except BadSpan:
            starts = []
        if len(starts) != requests:
            raise DecodeError("not from vllm bench serve: start_times is not a time per request")
        # A request that failed before it was sent is left at 0.
        sent = (
            start for start, ttft in zip(starts, document["ttfts"], strict=True) if start or ttft
        )
        first_ns = min(sent, default=0)
        self.origin.note(NO_DATES)
        return [MADE_UP_START_NS + max(start - first_ns, 0) for start in starts]


def _requests(document: Json) -> Iterator[tuple[Any, ...]]:
    columns: list[Any] = [document.get(key) for key in _MEASURES]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        raise DecodeError(f"not from vllm bench serve: {', '.join(_MEASURES)} are not equal lists")
    return zip(*columns, strict=True)


def _result(ttft: Any, gaps: Any, input_tokens: Any, output_tokens: Any, error: Any) -> Result:
    first_chunk_ns = as_nanoseconds(ttft)
    # An HTTP error without a reason phrase leaves `errors` empty.
    failed = bool(as_text(error)) or not first_chunk_ns
    return Result(
        duration_ns=first_chunk_ns + sum(map(as_nanoseconds, as_list(gaps))),
        first_chunk_ns=first_chunk_ns,
        input_tokens=as_count(input_tokens),
        output_tokens=as_count(output_tokens),
        error_type="_OTHER" if failed else "",
        error_message=as_text(error),
    )
