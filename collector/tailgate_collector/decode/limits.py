"""Limits on what is decoded. docs/importing.md lists them for users."""

MAX_BODY_BYTES = 64 * 1024 * 1024  # one request, after decompression
# An empty span or event is two bytes of protobuf and hundreds in memory, so a request has counts.
MAX_SPANS = 500_000  # and as many resources and scopes
MAX_EVENTS = 500_000  # and as many links
MAX_ATTRIBUTES = 2_000_000  # on spans, events, links and resources together
MAX_JSON_MARKS = 3_000_000  # commas and opening brackets, which bound the values before parsing
MAX_REPEATED_BYTES = 256 * 1024 * 1024  # each resource's size, times its spans
MAX_JSON_VALUE_CHARS = 256 * 1024 * 1024  # in a file: one Jaeger trace, or one OTLP span

# Text beyond these is cut and marked; its span is kept.
MAX_ATTRIBUTE_BYTES = 64 * 1024  # an attribute's value, or a status message
MAX_NAME_BYTES = 1024  # a span, event or scope name, an attribute's key, or a trace state
MAX_NESTED_BYTES = 1024 * 1024  # a protobuf array or map beyond this leaves only the mark
MAX_NESTING = 16  # arrays and maps inside one attribute

MAX_DURATION_DAYS = 30  # a longer span has a broken clock or the wrong unit, and is refused

CUT_MARK = "…[cut]"
TOO_DEEP_MARK = "[nested too deeply]"
UNREADABLE_MARK = "[unreadable]"
