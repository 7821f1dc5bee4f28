"""OTLP JSON files, and Jaeger's API v3, which wraps the same in `result`."""

from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.otlp_json import add_request
from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.readers.json_format import JsonFormat
from tailgate_collector.readers.json_pieces import Split

_SCOPES = Split({"spans": Split(needs="scope")}, needs="resource")
_RESOURCES = Split({"scopeSpans": _SCOPES, "scope_spans": _SCOPES})
_REQUEST = {"resourceSpans": _RESOURCES, "resource_spans": _RESOURCES}


def _request(document: Json) -> Json:
    result = document.get("result")
    return result if isinstance(result, dict) else document


def _matches(document: Json) -> bool:
    return any(key in _request(document) for key in _REQUEST)


def _add(document: Json, rows: Rows) -> None:
    add_request(_request(document), rows, any_id)


FORMAT = JsonFormat("OTLP JSON", _matches, _add, {**_REQUEST, "result": Split(_REQUEST)})
