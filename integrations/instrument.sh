export OTEL_SERVICE_NAME=shop
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
export OTEL_METRICS_EXPORTER=none OTEL_LOGS_EXPORTER=none

exec opentelemetry-instrument "$@"
