"""The spans that OpenTelemetry's ASGI middleware makes for each `receive` and `send`."""

import polars as pl

from tailgate_collector.conventions.signals import Convention, text, true_when

_name = pl.col("name")
_event = text("asgi.event.type", "type")
_receives = _name.str.ends_with("http receive")

CONVENTION: Convention = {
    "listener": pl.when(_receives).then(_event.str.ends_with(".disconnect")),
    "sends_body": true_when(_event == "http.response.body"),
}
BY_NAME: Convention = {
    # A wait for a disconnect that never came is cancelled, and so names no event.
    "listener": true_when(_receives),
    "transport": true_when(_receives | _name.str.ends_with("http send")),
}
