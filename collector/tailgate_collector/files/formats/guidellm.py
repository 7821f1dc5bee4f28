"""GuideLLM's `benchmarks.json`: a benchmark for each rate, with its requests listed by outcome."""

from typing import Any, ClassVar

from tailgate import attributes as names
from tailgate_collector.decode import validity
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Json, Rows, as_nanoseconds, as_object
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files.fields import count, mapping
from tailgate_collector.files.formats.benchmark_run import WARM_UP, Result, Run, file_label
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.files.origin import Origin

_OUTCOMES = ("successful", "errored", "incomplete")


class Guidellm(JsonFormat):
    name = "GuideLLM results"
    splits: ClassVar = {"benchmarks": Split()}

    def __init__(self, rows: Rows, origin: Origin) -> None:
        super().__init__(rows, origin)
        self._runs = 0

    def matches(self, document: Json) -> bool:
        listed = document.get("benchmarks")
        if not isinstance(listed, list):
            return False
        is_later_piece = self._runs > 0
        return is_later_piece or any("successful" in mapping(each, "requests") for each in listed)

    def add(self, document: Json) -> None:
        for benchmark in map(mapping, document["benchmarks"]):
            self._runs += 1
            label = file_label(self.origin) + (f"#{self._runs}" if self._runs > 1 else "")
            # A benchmark is read whole or not at all, lest only its failures be missing.
            measured = [each for outcome in _OUTCOMES for each in self._results(benchmark, outcome)]
            run = Run(self.rows, self.origin, "guidellm", label, _settings(benchmark))
            for result, share in measured:
                with self.rows.refusing():
                    run.add(result, share)

    def _results(self, benchmark: Json, outcome: str) -> list[tuple[Result, float]]:
        """Each with the share of its kind that GuideLLM kept."""
        listed = mapping(benchmark, "requests").get(outcome) or []
        if not isinstance(listed, list):
            raise DecodeError(f"not from GuideLLM: its {outcome} requests are no list")
        results = []
        for request in listed:
            with self.rows.refusing():
                result = _result(as_object(request), outcome)
                if _is_measured(result, benchmark):
                    results.append(result)
                else:
                    self.origin.counts[WARM_UP] += 1
        totals = mapping(benchmark, "metrics", "request_totals")
        total = count((totals or mapping(benchmark, "request_totals")).get(outcome)) or 0
        if total and not listed:
            raise DecodeError(
                f"a benchmark that lists none of its {total:,} {outcome} requests, as GuideLLM "
                "does with a sample size of 0"
            )
        if is_sample := len(listed) < total:
            self.origin.note(
                "GuideLLM kept only a sample of the requests; each is weighted to stand for the "
                "others of its outcome."
            )
        return [(result, len(results) / total if is_sample else 1) for result in results]


def _settings(benchmark: Json) -> Json:
    """Before version 0.4 they were under `args` and `worker`."""
    config = mapping(benchmark, "config") or mapping(benchmark, "args")
    backend, strategy = mapping(config, "backend"), mapping(config, "strategy")
    model = backend.get("model") or mapping(benchmark, "worker").get("backend_model")
    return {
        names.REQUEST_MODEL: model,
        "guidellm.strategy": strategy.get("type_"),
        "guidellm.rate": strategy.get("rate"),
        "guidellm.streams": strategy.get("streams"),
    }


def _is_measured(result: Result, benchmark: Json) -> bool:
    """As for GuideLLM's own figures, it counts if it overlaps the measured period."""
    start_ns = result.start_ns or 0
    opens, closes = (as_nanoseconds(benchmark.get(key)) for key in ("start_time", "end_time"))
    return start_ns + result.duration_ns >= opens and (not closes or start_ns <= closes)


def _result(request: Json, outcome: str) -> Result:
    info = mapping(request, "info")
    times = mapping(info, "timings") or request  # which has them itself before version 0.4
    start_ns = _first_ns(times, "request_start", "resolve_start", "start_time")
    end_ns = _first_ns(times, "request_end", "resolve_end", "end_time")
    if not start_ns and outcome == "errored":
        start_ns = end_ns
    if not start_ns or not end_ns:
        raise BadSpan(validity.NO_END if start_ns else validity.NO_START)
    first_chunk_ns = _first_ns(times, "first_token_iteration", "first_token_time")
    error: Any = info.get("error") or request.get("error") or ""
    return Result(
        start_ns=start_ns,
        duration_ns=end_ns - start_ns,
        first_chunk_ns=max(first_chunk_ns - start_ns, 0),
        first_text_ns=_first_ns(times, "first_output_token_iteration") - start_ns,
        input_tokens=count(request.get("prompt_tokens")),
        output_tokens=count(request.get("output_tokens")),
        error_type="_OTHER" if outcome == "errored" else "",
        error_message=str(error),
        attributes={
            names.REQUEST_STREAM: bool(first_chunk_ns) or outcome != "successful",
            names.CACHED_TOKENS: count(request.get("cached_tokens")),
            names.CANCELLED: outcome == "incomplete" or None,  # by the benchmark's end
        },
    )


def _first_ns(times: Json, *keys: str) -> int:
    return as_nanoseconds(next(filter(None, map(times.get, keys)), None))
