import json
import re
from itertools import chain, zip_longest

import pytest

from tailgate_collector.files.literals import parse_literal
from tests.collector.files.files import EXPORTS, read_all

LOGS = {name: (EXPORTS / f"console-{name}.txt").read_text() for name in ("python", "node")}
NOISE = 'INFO: 127.0.0.1 - "GET / HTTP/1.1" 200\n{"level": "info"}\nconfig = {\n'
METRICS = json.dumps({"metrics": [{"name": "calls", "data": {}}], "name": "x"}, indent=4) + "\n"


def prefixed(log, prefix):
    lines = log.splitlines(keepends=True)
    return "".join(prefix.format(n=number) + line for number, line in enumerate(lines))


CAPTURES = {
    "among other lines": lambda log: NOISE + log.replace("\n}\n", "\n}\n" + NOISE + METRICS),
    "a line within a span": lambda log: re.sub(r"(kind.*\n)", r"\1WARN slow\n", log),
    "compose": lambda log: prefixed(log, "\x1b[36mweb-1  | \x1b[0m"),
    "kubectl": lambda log: prefixed(log, "2026-01-01T00:00:01.{n}Z stdout F "),
    "syslog": lambda log: prefixed(log, "Jan 01 00:00:01 host app[12]: "),
    "a logger": lambda log: re.sub(r"(?m)^\{", "2026-01-01 00:00:01,250 INFO root: {", log),
    "colours": lambda log: re.sub(r"\b([0-9]+),", "\x1b[33m\\1\x1b[39m,", log),
    "npm": lambda log: "\n> \x1b[1mapp@1.0.0 start\x1b[22m\n\n" + log,
    "windows": lambda log: log.replace("\n", "\r\r\n"),
}


@pytest.mark.parametrize("language", LOGS)
def test_the_exporters_output(imports, language):
    assert imports(LOGS[language])["problems"] == []
    columns = "service, release, status, duration_ms, ttft_ms, model, output_tokens"
    assert imports.requests(columns) == [
        ("rag", "v1", "ok", 1000, 500, "small", 5),
        ("rag", "v1", "error", 50, None, None, None),
    ]
    assert imports.sql("SELECT DISTINCT kind FROM spans WHERE name = 'answer'") == [("server",)]


@pytest.mark.parametrize("language", LOGS)
@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_as_people_capture_it(language, capture, encoding):
    outcome = read_all(CAPTURES[capture](LOGS[language]).encode(encoding))
    assert outcome.error is None
    assert outcome.spans.equals(read_all(LOGS[language].encode()).spans)


def test_the_lines_of_two_services_may_alternate():
    logs = (prefixed(log, f"{name} | ").splitlines(True) for name, log in LOGS.items())
    outcome = read_all("".join(chain(*zip_longest(*logs, fillvalue=""))).encode())
    assert (len(outcome.ids), outcome.error) == (8, None)


@pytest.mark.parametrize("joined", ["{}", "INFO {}\n"])
def test_python_spans_without_indents(joined):
    spans = json.loads("[" + LOGS["python"].replace("}\n{", "},{") + "]")
    log = "".join(joined.format(json.dumps(span)) for span in spans)
    assert read_all(log.encode()).spans.equals(read_all(spans).spans)
    assert len(read_all(spans).ids) == 4


@pytest.mark.parametrize("language", LOGS)
def test_a_cut_span_is_reported_and_the_others_are_kept(language):
    log = LOGS[language]
    cut = log[: log.rindex("events")] + "\n"
    for text, count in ((cut, 3), (cut + log, 7)):
        outcome = read_all(text.encode())
        assert len(outcome.ids) == count
        assert "cut short or garbled" in outcome.error


def test_an_older_node_sdk_names_the_parent_by_its_id():
    old = re.sub(r"(?s)parentSpanContext: \{.*?spanId: ('\w+').*?\}", r"parentId: \1", LOGS["node"])
    assert read_all(old.encode()).spans.equals(read_all(LOGS["node"].encode()).spans)


def test_a_python_trace_state_keeps_its_sampling_rate():
    log = LOGS["python"].replace('"[]"', "\"['{key=ot, value=th:8}']\"")
    assert set(read_all(log.encode()).spans["trace_state"]) == {"ot=th:8"}


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("{ a: 'x\\n' +\n  \"it's\", 'b.c': `'\"` }", {"a": "x\nit's", "b.c": "'\""}),
        ("{ a: 'xx'... 9 more characters, b: [Object] }", {"a": "xx", "b": None}),
        ("{ s: TraceState { m: Map(1) { 'a' => 'b' } } }", {"s": {"m": {"a": "b"}}}),
        ("[ -1.5e-7, undefined,\n ... 2 more items\n]", [-1.5e-7, None]),
        ("[{'a': True}\n {'a': 'None: \\xe9'}]", [{"a": True}, {"a": "None: é"}]),
    ],
)
def test_printed_objects(printed, value):
    assert parse_literal(printed) == value
