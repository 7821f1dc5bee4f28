export OTEL_SERVICE_NAME=shop
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
exec opentelemetry-instrument uvicorn app:app --port "$PORT" --log-level warning
