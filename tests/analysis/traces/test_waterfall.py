from random import Random

import pytest

from tailgate_analysis import TailgateError
from tests.collector.attribution.random_traces import random_traces


def test_the_bars_carry_the_stored_critical_times(read):
    connection = read(random_traces(Random(0), 12, models=True))
    for trace_id, duration in connection.sql("SELECT trace_id, duration_ms FROM requests").rows():
        bars = connection.waterfall(trace_id).bars
        assert sum(bar.critical_ms for bar in bars) == pytest.approx(duration)
        for bar in (bar for bar in bars if bar.span):
            with_phases = sum(b.critical_ms for b in bars if b.span_id == bar.span_id)
            assert with_phases == pytest.approx(bar.span["critical_ms"])


@pytest.mark.parametrize("trace_id", ["abc", "'; DROP TABLE _spans"])
def test_an_unknown_trace_is_explained(read, trace_id):
    with pytest.raises(TailgateError, match="id"):
        read().waterfall(trace_id)
