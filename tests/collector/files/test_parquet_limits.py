import io
import json

import polars as pl

from tests.collector.files.files import read_all


def through_parquet(**columns):
    ids = {"trace_id": "a" * 32, "span_id": "b" * 16, "parent_span_id": ""}
    file = io.BytesIO()
    pl.DataFrame([ids | {"start_ns": 1, "end_ns": 2} | columns]).write_parquet(file)
    return read_all(file.getvalue()).spans.select(*columns).row(0, named=True)


def test_text_is_cut_once():
    long = {"k" * 2000: "v" * 70_000, "deep": json.loads("[" * 30 + "]" * 30)}
    events = [{"name": "e" * 2000, "time_ns": 1, "attributes": long}]
    span = through_parquet(
        name="n" + "🙂" * 600, attributes=json.dumps(long), events=json.dumps(events)
    )
    attributes = json.loads(span["attributes"])
    assert span["name"] == "n" + "🙂" * 255 + "…[cut]"
    assert attributes["k" * 1024 + "…[cut]"] == "v" * 65_536 + "…[cut]"
    assert "nested too deeply" in str(attributes["deep"])
    assert json.loads(span["events"]) == [
        {"name": "e" * 1024 + "…[cut]", "time_ns": 1, "attributes": attributes}
    ]
    assert through_parquet(**span) == span
