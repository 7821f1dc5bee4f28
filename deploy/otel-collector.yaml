# Adds Tailgate beside an OpenTelemetry Collector's present exporter.
# Before its version 0.144, the exporters are named otlp and otlphttp.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}
processors:
  batch: {send_batch_max_size: 8192}
exporters:
  otlp_grpc/existing:
    endpoint: tempo.example.com:4317
  otlp_http/tailgate:
    endpoint: https://tools.example.com/tailgate
    headers:
      authorization: Bearer ${env:TAILGATE_INGEST_TOKEN}
service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_grpc/existing]
    # A pipeline of its own, so that the other's sampling does not skew the percentiles.
    traces/tailgate:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_http/tailgate]
