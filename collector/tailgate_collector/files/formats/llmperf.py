"""llmperf's `*_individual_responses.json`: an array with an object for each request."""

import re
from functools import cached_property

from tailgate import attributes as names
from tailgate_collector.decode import validity
from tailgate_collector.decode.rows import Json, as_count, as_nanoseconds
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files.formats.benchmark_run import Result, Run, file_label, read_summary
from tailgate_collector.files.json_format import JsonFormat

_DURATION = "end_to_end_latency_s"
_DEFAULT_NAME = re.compile(r"(.+)_[0-9]+_[0-9]+_individual_responses\.")


class Llmperf(JsonFormat):
    name = "llmperf results"

    def matches(self, document: Json) -> bool:
        return _DURATION in document or "ttft_s" in document or _is_summary(document)

    def summary(self, document: Json) -> str:
        if not _is_summary(document):
            return ""
        name = self.origin.path.name if self.origin.path else ""
        other = name.replace("_summary.", "_individual_responses.").replace(".summary.", ".")
        return (
            "llmperf's summary, which has no single requests; import the per-request file "
            f"beside it, {other if other != name else '*_individual_responses.json'}"
        )

    def add(self, document: Json) -> None:
        with self.rows.refusing():
            self._run.add(_result(document))

    @cached_property
    def _run(self) -> Run:
        model = {names.REQUEST_MODEL: self._model()}
        return Run(self.rows, self.origin, "llmperf", file_label(self.origin), model)

    def _model(self) -> str | None:
        """The requests do not name it. Their summary does, and llmperf's default file name."""
        if not (path := self.origin.path):
            return None
        for suffix in ("_summary.json", ".summary.json"):
            summary = read_summary(path.with_name(file_label(self.origin) + suffix))
            if "model" in summary:
                return str(summary["model"])
        named = _DEFAULT_NAME.match(path.name)
        return named[1] if named else None


def _is_summary(document: Json) -> bool:
    return "results_num_requests_started" in document or "results_ttft_s_mean" in document


def _result(written: Json) -> Result:
    """`inter_token_latency_s` is left out: it spreads the first token's wait over all tokens."""
    code = written.get("error_code")
    failed = code not in (None, "")
    duration_ns = as_nanoseconds(written.get(_DURATION))
    if not duration_ns and not failed:
        raise BadSpan(validity.NO_END)
    if isinstance(code, float) and code.is_integer():  # as pandas saves a column with gaps
        code = int(code)
    return Result(
        duration_ns=duration_ns,
        first_chunk_ns=as_nanoseconds(written.get("ttft_s")),
        input_tokens=as_count(written.get("number_input_tokens")),
        output_tokens=as_count(written.get("number_output_tokens")),
        error_type=str(code) if failed else "",
        error_message=str(written.get("error_msg") or "") if failed else "",
    )
