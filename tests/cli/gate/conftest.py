import random
from contextlib import closing

import pytest

from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store
from tests.support.spans import span, traffic


@pytest.fixture
def fill(tmp_path):
    """`fill(ms, hours_ago=...)` stores requests that spend about `ms` in a search, and 20 more."""
    jitter = random.Random(1)

    def add(search_ms, count=300, *, action="chat", status=0, db="tailgate.duckdb", **labels):
        ends = [search_ms + jitter.random() for _ in range(count)]
        roots = [
            span(action, 0, end + 20, span("ann_search", 0, end), status=status) for end in ends
        ]
        with closing(Store.open(tmp_path / db)) as store:
            Writer(store).write(traffic(roots, **labels))

    return add


@pytest.fixture
def budgets(tmp_path):
    return (tmp_path / "budgets.toml").write_text
