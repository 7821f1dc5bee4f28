"""AIPerf's `profile_export.jsonl`: a line for each request."""

from functools import cached_property

from tailgate import attributes as names
from tailgate_collector.decode import validity
from tailgate_collector.decode.rows import Json, as_integer, as_text
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files.fields import NS_IN, NS_PER_S, count, mapping
from tailgate_collector.files.formats.benchmark_run import (
    WARM_UP,
    Result,
    Run,
    file_label,
    read_summary,
)
from tailgate_collector.files.json_format import JsonFormat

_DEFAULT_NAME = "profile_export"
_UNITS = NS_IN | {"sec": NS_PER_S}


class Aiperf(JsonFormat):
    name = "AIPerf results"

    def matches(self, document: Json) -> bool:
        metadata = document.get("metadata")
        is_request = isinstance(metadata, dict) and "request_start_ns" in metadata
        return is_request or "aiperf_version" in document

    def summary(self, document: Json) -> str:
        if "metrics" in document and "metadata" in document:
            return ""
        return f"from AIPerf, but without each request's figures; import {_DEFAULT_NAME}.jsonl"

    def add(self, document: Json) -> None:
        metadata = mapping(document, "metadata")
        if "warmup" in (metadata.get("benchmark_phase"), metadata.get("phase_kind")):
            self.origin.counts[WARM_UP] += 1
            return
        with self.rows.refusing():
            self._run.add(_result(document, metadata))

    @cached_property
    def _run(self) -> Run:
        label, model = file_label(self.origin), None
        if path := self.origin.path:
            summary = read_summary(path.with_name(f"{label}_aiperf.json"))
            model = _model(summary or read_summary(path.with_name(f"{label}.json")))
            if label == _DEFAULT_NAME:  # every run has it, in a folder named for the run
                label = path.absolute().parent.name or label
        return Run(self.rows, self.origin, "aiperf", label, {names.REQUEST_MODEL: model})


def _model(summary: Json) -> str | None:
    """The requests do not name it, so only a run against one model has one."""
    config = mapping(summary, "input_config")
    models = mapping(config, "models").get("items") or mapping(config, "endpoint").get(
        "model_names"
    )
    if not isinstance(models, list) or len(models) != 1:
        return None
    return str(mapping(models[0]).get("name", models[0]))


def _result(record: Json, metadata: Json) -> Result:
    metrics, error = mapping(record, "metrics"), mapping(record, "error")
    start_ns, end_ns = (as_integer(metadata.get(f"request_{at}_ns")) for at in ("start", "end"))
    if not start_ns or not end_ns:
        raise BadSpan(validity.NO_END if start_ns else validity.NO_START)
    failed = record.get("error") is not None
    cancelled = metadata.get("was_cancelled") is True
    first_chunk_ns = _length_ns(metrics, "time_to_first_token")
    return Result(
        start_ns=start_ns,
        duration_ns=_length_ns(metrics, "request_latency") or end_ns - start_ns,
        first_chunk_ns=first_chunk_ns,
        first_text_ns=_length_ns(metrics, "time_to_first_output_token"),
        input_tokens=_tokens(metrics, "usage_prompt_tokens", "input_sequence_length", "error_isl"),
        output_tokens=_tokens(metrics, "usage_completion_tokens", "output_sequence_length"),
        error_type=str(error.get("code") or error.get("type") or "_OTHER") if failed else "",
        error_message=as_text(error.get("message")),
        attributes={
            names.REQUEST_STREAM: bool(first_chunk_ns) or failed,
            names.CACHED_TOKENS: _tokens(metrics, "usage_prompt_cache_read_tokens"),
            names.REASONING_TOKENS: _tokens(metrics, "reasoning_token_count"),
            names.CANCELLED: cancelled or None,
        },
    )


def _length_ns(metrics: Json, name: str) -> int:
    if not (metric := mapping(metrics, name)):
        return 0
    if not (unit_ns := _UNITS.get(as_text(metric.get("unit")))):
        raise BadSpan(validity.WRONG_TYPE)
    return min(as_integer(metric.get("value"), unit_ns), 2**63)


def _tokens(metrics: Json, *tags: str) -> int | None:
    counts = (count(mapping(metrics, tag).get("value")) for tag in tags)
    return next((each for each in counts if each is not None), None)
