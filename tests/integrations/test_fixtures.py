"""Replays what `make integrations` recorded from the real libraries."""

import polars as pl
import pytest

from integrations.cases import all_cases, compare, read_requests
from integrations.record import KEPT_REQUESTS
from tailgate_analysis import connect
from tests.collector.attribution.test_calls import CALLS_THAT_DISAGREE


@pytest.mark.parametrize("case", list(all_cases()), ids=lambda case: case.name)
def test_recorded_spans_give_the_expected_figures(case, cli, tmp_path, empty_store):
    recorded = pl.read_ndjson(case.fixture, infer_schema_length=None)
    required = pl.DataFrame(schema={"parent_span_id": pl.String})  # even if no span has one
    pl.concat([required, recorded], how="diagonal").write_parquet(tmp_path / "spans.parquet")
    imported = cli("import", "spans.parquet", *case.budgets)
    assert imported.code == 0, imported.err
    store = connect(empty_store)
    assert store.sql(CALLS_THAT_DISAGREE).rows() == []
    requests = read_requests(store, case)
    assert len(requests) == min(KEPT_REQUESTS, case.requests)
    assert [figure for *figure, right in compare(requests, case.expected) if not right] == []
