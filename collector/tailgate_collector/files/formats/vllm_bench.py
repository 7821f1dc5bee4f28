"""What `vllm bench serve --save-result --save-detailed` writes: a list for each measure."""

from collections.abc import Iterator
from typing import Any

from tailgate import attributes as names
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Json, Rows, as_count, as_list, as_nanoseconds, as_text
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
        for measures in requests:
            with self.rows.refusing():
                run.add(_result(*measures))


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
