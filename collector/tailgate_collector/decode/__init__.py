"""Turns OTLP into the span table (`otlp_protobuf`, `otlp_json`), within `limits`.

Other formats build that table with `rows` and `values`. Nothing is imported here, because those two
are also used where protobuf would only slow the start.
"""
