"""OTLP JSON files, and Jaeger's API v3, which wraps the same in `result`."""

from typing import Any, ClassVar

from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.otlp_json import add_request
from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split

_SCOPES = Split({"spans": Split(needs="scope")}, needs="resource")
_OLD_SCOPES = "instrumentationLibrarySpans"  # before OTLP 0.15, and in older Tempo
RESOURCES = Split(dict.fromkeys(("scopeSpans", "scope_spans", _OLD_SCOPES), _SCOPES))
_REQUEST = {"resourceSpans": RESOURCES, "resource_spans": RESOURCES}


def _request(document: Json) -> Json:
    result = document.get("result")
    return result if isinstance(result, dict) else document


class OtlpJson(JsonFormat):
    name = "OTLP JSON"
    splits: ClassVar = {**_REQUEST, "result": Split(_REQUEST)}

    def matches(self, document: Json) -> bool:
        return any(key in _request(document) for key in _REQUEST)

    def add(self, document: Json) -> None:
        request = _request(document)
        add_resources(request.get("resourceSpans", request.get("resource_spans")), self.rows)


def add_resources(resources: Any, rows: Rows) -> None:
    for block in resources if isinstance(resources, list) else ():
        if isinstance(block, dict) and _OLD_SCOPES in block:
            block["scopeSpans"] = block.get("scopeSpans") or block[_OLD_SCOPES]
    add_request({"resourceSpans": resources}, rows, any_id)
