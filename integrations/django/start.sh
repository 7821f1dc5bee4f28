export OTEL_SERVICE_NAME=shop
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
export OTEL_METRICS_EXPORTER=none OTEL_LOGS_EXPORTER=none
export DJANGO_SETTINGS_MODULE=settings PYTHONPATH=.
exec opentelemetry-instrument gunicorn app --bind "127.0.0.1:$PORT" --log-level warning
