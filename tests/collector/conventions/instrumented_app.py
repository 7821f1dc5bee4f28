"""An application with no Tailgate in it. Arguments: collector URL, model URL, stacks."""

import sys

from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai import OpenAIInstrumentor as OpenLLMetry
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

STACKS = {"openinference": OpenInference, "openllmetry": OpenLLMetry}


def main(collector_url, model_url, *stacks):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{collector_url}/v1/traces")))
    for stack in stacks:
        STACKS[stack]().instrument(tracer_provider=provider)
    client, tracer = OpenAI(base_url=f"{model_url}/v1", api_key="none"), provider.get_tracer("app")
    ask = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    usage = {"include_usage": True}
    with tracer.start_as_current_span("streamed"):
        client.embeddings.create(model="e", input="hi")
        list(client.chat.completions.create(**ask, stream=True, stream_options=usage))
    with tracer.start_as_current_span("whole"):
        client.chat.completions.create(**ask)
    provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
