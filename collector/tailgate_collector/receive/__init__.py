"""The OTLP receivers: `otlp_http.create_app` and `otlp_grpc.create_server`."""
