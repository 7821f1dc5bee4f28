"""Tempo's `/api/traces` and `/api/v2/traces`, which wrap OTLP in their own ways."""

from typing import Any, ClassVar

from tailgate_collector.decode.rows import Json
from tailgate_collector.files.formats.otlp_json import RESOURCES, add_resources
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split

_LISTS = {"batches": RESOURCES, "resourceSpans": RESOURCES}


class Tempo(JsonFormat):
    name = "Tempo"
    splits: ClassVar = {"batches": RESOURCES, "trace": Split(_LISTS, needs="status")}

    def matches(self, document: Json) -> bool:
        batches = _batches(document)
        return isinstance(batches, list) and (not batches or any(map(_is_batch, batches)))

    def add(self, document: Json) -> None:
        if document.get("status") in ("PARTIAL", 1):
            self.origin.note(
                "Tempo marked a trace PARTIAL: spans are missing, so its breakdown may be wrong. "
                "Raise max_bytes_per_trace in Tempo and fetch it again."
            )
        add_resources(_batches(document), self.rows)


def _batches(document: Json) -> Any:
    trace = document.get("trace")
    if isinstance(trace, dict):
        return trace.get("resourceSpans", trace.get("batches"))
    return document.get("batches")


def _is_batch(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(("resource", *RESOURCES.inside))
