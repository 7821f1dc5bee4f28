"""Limits on what is decoded. docs/importing.md lists them for users."""

MAX_BODY_BYTES = 64 * 1024 * 1024  # one request, after decompression
MAX_JSON_VALUE_CHARS = 256 * 1024 * 1024  # in a file: one Jaeger trace, or one OTLP span

# Text beyond these is cut and marked; its span is kept.
MAX_ATTRIBUTE_BYTES = 64 * 1024  # an attribute's value, or a status message
MAX_NAME_BYTES = 1024  # a span, event or scope name, an attribute's key, or a trace state
MAX_NESTING = 16  # arrays and maps inside one attribute

MAX_DURATION_DAYS = 30  # a longer span has a broken clock or the wrong unit, and is refused

CUT_MARK = "…[cut]"
TOO_DEEP_MARK = "[nested too deeply]"
UNREADABLE_MARK = "[unreadable]"
