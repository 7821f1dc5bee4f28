import pytest

import tailgate
from tailgate import attributes as names
from tailgate._export import release as _release
from tailgate._export.config import destination_of, sampling
from tailgate.testing import capture

COMMIT = "0123456789ab" + "c" * 28


def test_otel_variables_are_honoured(sink, monkeypatch):
    for key, value in {
        "SERVICE_NAME": "rag",
        "RESOURCE_ATTRIBUTES": "service.name=other, service.version=v%201",
        "EXPORTER_OTLP_TRACES_ENDPOINT": f"{sink.url}/custom",
        "EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20a=b",
        "EXPORTER_OTLP_COMPRESSION": "gzip",
    }.items():
        monkeypatch.setenv(f"OTEL_{key}", value)
    tailgate.init()
    with tailgate.action("request"):
        pass
    assert tailgate.flush(30)
    path, headers = sink.requests[0]
    assert (path, headers["authorization"]) == ("/custom", "Bearer a=b")
    assert headers["content-encoding"] == "gzip"
    resource = sink.spans[0].resource
    assert (resource[names.SERVICE], resource[names.RELEASE]) == ("rag", "v 1")


@pytest.mark.parametrize(
    ("endpoint", "url"),
    [
        (None, "http://127.0.0.1:4318/v1/traces"),
        (" localhost:9 ", "http://localhost:9/v1/traces"),
        ("https://localhost/otlp/", "https://localhost/otlp/v1/traces"),
        ("http://[::1]:9/v1/traces", "http://[::1]:9/v1/traces"),
    ],
)
def test_endpoints_as_people_type_them(endpoint, url):
    assert destination_of(endpoint, None, None).url == url


@pytest.mark.parametrize("endpoint", ["ftp://localhost", "http://", "localhost:port"])
def test_a_bad_endpoint_is_reported_and_nothing_is_sent_elsewhere(endpoint, caplog):
    assert destination_of(endpoint, None, None) is None
    assert "not a URL" in caplog.text


def test_another_back_ends_key_is_not_sent_to_our_endpoint(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "https://vendor.invalid")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "api-key=secret")
    assert destination_of("localhost:9", None, None).headers == {}
    assert destination_of(None, None, None).headers == {"api-key": "secret"}


@pytest.mark.parametrize(
    ("sampler", "argument", "expected"),
    [
        ("", "", (None, True)),
        ("always_off", "", (0, False)),
        ("traceidratio", "0.1", (0.1, False)),
        ("parentbased_traceidratio", "0.1", (0.1, True)),
        ("parentbased_traceidratio", "10%", (1, True)),
    ],
)
def test_samplers(monkeypatch, sampler, argument, expected):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", argument)
    assert sampling(None) == expected


@pytest.mark.parametrize(
    "files",
    [
        {".git/HEAD": COMMIT},
        {".git/HEAD": "ref: refs/heads/main\n", ".git/refs/heads/main": f"{COMMIT}\n"},
        {
            ".git": "gitdir: main/worktrees/a",
            "main/worktrees/a/HEAD": "ref: refs/heads/a",
            "main/worktrees/a/commondir": "../..",
            "main/packed-refs": f"# pack-refs\n{COMMIT} refs/heads/a\n",
        },
    ],
)
def test_the_release_defaults_to_ci_and_then_to_git(tmp_path, monkeypatch, files):
    for name, text in {**files, "src/app.py": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path / "src")
    for key in _release._VARIABLES:
        monkeypatch.delenv(key, raising=False)
    assert _release.default_release() == "0123456789ab"
    monkeypatch.setenv("GITHUB_SHA", "f" * 40)
    assert _release.default_release() == "f" * 12


def test_span_limits_bound_the_applications_data_but_not_the_sdks(spans, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_COUNT_LIMIT", "2")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "3")
    monkeypatch.setenv("OTEL_SPAN_EVENT_COUNT_LIMIT", "0")
    tailgate.init(enabled=False)
    with tailgate.step("search") as span:
        tailgate.tag(a="abcdef", b=1, c=2)
        span.add_event("dropped")
    assert spans.one("search").attributes == {"tailgate.step": "search", "a": "abc", "b": 1}
    assert span.events == ()


def test_a_scope_made_while_off_hides_no_exception_and_records_once_on():
    scope = tailgate.step("search")
    with pytest.raises(KeyError), scope:
        raise KeyError
    with capture() as spans, scope:
        pass
    assert spans.names() == ["search"]
