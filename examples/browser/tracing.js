// Times a click until the first token shows. Bundle it into your page.
import { context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, WebTracerProvider } from "@opentelemetry/sdk-trace-web";

export function startTracing(url, token) {
  const exporter = new OTLPTraceExporter({ url, headers: { authorization: `Bearer ${token}` } });
  new WebTracerProvider({
    resource: resourceFromAttributes({ "service.name": "web" }),
    spanProcessors: [new BatchSpanProcessor(exporter, { scheduledDelayMillis: 1000 })],
  }).register();
}

export async function ask(url, question, show) {
  const tracer = trace.getTracer("web");
  const click = tracer.startSpan("click", { attributes: { "tailgate.action": "click_to_answer" } });
  const began = performance.now();
  const inClick = trace.setSpan(context.active(), click);
  const call = tracer.startSpan("POST", { kind: SpanKind.CLIENT }, inClick);
  const headers = {};
  propagation.inject(trace.setSpan(inClick, call), headers);
  try {
    const response = await fetch(url, { method: "POST", headers, body: question });
    call.setAttribute("http.response.status_code", response.status);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let hasShown = false;
    for (let part; !(part = await reader.read()).done; ) {
      show(part.value);
      // If your stream has frames, mark the first that has text, and not the first that arrives.
      if (!hasShown && part.value.trim()) {
        hasShown = true;
        click.setAttribute("tailgate.first_token_ms", performance.now() - began);
      }
    }
  } catch (error) {
    click.setStatus({ code: SpanStatusCode.ERROR, message: String(error) });
    throw error;
  } finally {
    call.end();
    click.end();
  }
}
