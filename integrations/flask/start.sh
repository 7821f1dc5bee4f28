export OTEL_SERVICE_NAME=shop
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
exec opentelemetry-instrument gunicorn app:app --bind "127.0.0.1:$PORT" --log-level warning
