"""Living with other instrumentation. A global provider can be set once, hence the programs."""

import pytest
from opentelemetry import baggage, context, propagate

import tailgate
from tests.sdk.sink import Sink

TRACE_ID, CALLER = "ab" * 16, "cd" * 8

NESTED = """
        with tailgate.action("request"):
            with tracer.start_as_current_span("library", attributes={"a": 1}):
                with tailgate.step("step"):
                    pass
"""
PROVIDER = """
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider(resource=Resource({"service.name": "shop"}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["BACK_END"])))
        trace.set_tracer_provider(provider)
        assert trace.get_tracer_provider() is provider
"""
TRACER = """
        from opentelemetry import trace

        tracer = trace.get_tracer("some.library")
"""
INIT = """
        tailgate.init()
        tracer.start_span("outside any request").end()
"""


def assert_nested_once(sink):
    assert sink.names() == ["library", "request", "step"]
    request, library, step = map(sink.one, ("request", "library", "step"))
    assert step.proto.parent_span_id == library.proto.span_id
    assert library.proto.parent_span_id == request.proto.span_id
    assert (library.scope, library.attributes) == ("some.library", {"a": 1})


def test_without_a_provider_libraries_spans_inside_a_request_are_recorded(program, sink):
    program(TRACER + INIT + NESTED)
    assert_nested_once(sink)


def test_other_spans_can_be_left_out(program, sink):
    program(TRACER + "        tailgate.init(other_spans=False)" + NESTED)
    assert sink.names() == ["request", "step"]
    assert sink.one("step").proto.parent_span_id == sink.one("request").proto.span_id


@pytest.mark.parametrize("setup", [PROVIDER, INIT + PROVIDER], ids=["first", "after init"])
def test_the_applications_provider_is_kept_and_both_back_ends_get_all(program, sink, setup):
    with Sink() as theirs:
        result = program(TRACER + setup + NESTED, BACK_END=f"{theirs.url}/v1/traces")
    assert_nested_once(sink)
    assert_nested_once(theirs)
    assert sink.one("request").resource["service.name"] == "shop"
    assert result.stderr == ""


def test_a_back_end_that_both_export_to_gets_each_span_once(program, sink):
    program(TRACER + PROVIDER + NESTED, BACK_END=f"{sink.url}/v1/traces")
    assert_nested_once(sink)


def test_the_providers_sampler_is_not_overridden(program, sink):
    sampler = """
        from opentelemetry.sdk.trace import TracerProvider, sampling

        trace.set_tracer_provider(TracerProvider(sampling.ParentBasedTraceIdRatio(0.5)))
        for _ in range(200):
            tailgate.action("request")(int)()
    """
    program(TRACER + sampler)
    assert 50 < len(sink.spans) < 150
    assert {span.proto.trace_state for span in sink.spans} == {"ot=th:8"}


@pytest.mark.parametrize("sampled", [True, False])
def test_a_callers_trace_is_continued_and_passed_on(sink, sampled):
    tailgate.init(endpoint=sink.url)
    incoming = {
        "traceparent": f"00-{TRACE_ID}-{CALLER}-0{sampled:d}",
        "tracestate": "ot=th:8",
        "baggage": "tenant=a",
    }
    outgoing = {}
    token = context.attach(propagate.extract(incoming))
    with tailgate.action("request") as span:
        assert baggage.get_baggage("tenant") == "a"
        propagate.inject(outgoing)
    context.detach(token)
    assert tailgate.flush(30)
    own_id = f"{span.get_span_context().span_id:016x}"
    assert outgoing == {**incoming, "traceparent": f"00-{TRACE_ID}-{own_id}-0{sampled:d}"}
    arrived = [(each.proto.parent_span_id.hex(), each.proto.flags) for each in sink.spans]
    assert arrived == ([(CALLER, 0x301)] if sampled else [])
