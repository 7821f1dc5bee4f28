import shutil
import sys
from contextlib import closing
from dataclasses import dataclass

import pytest
from hypothesis import settings

from tests.support.processes import serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def server(tmp_path):
    """`tailgate serve` without the dashboard, on an empty store."""
    with serving(tmp_path, "--no-dashboard") as running:
        yield running


@pytest.fixture(scope="session")
def _made_once(tmp_path_factory):
    from tailgate_sql.store import Store

    path = tmp_path_factory.mktemp("empty") / "tailgate.duckdb"
    Store.open(path).close()
    return path


@pytest.fixture
def empty_store(_made_once, tmp_path):
    """The file that `tailgate` run in `tmp_path` looks for. Copying is quicker than making one."""
    path = tmp_path / "tailgate.duckdb"
    return path if path.exists() else shutil.copyfile(_made_once, path)


@pytest.fixture
def store(empty_store):
    from tailgate_sql.store import Store

    with closing(Store.open(empty_store)) as opened:
        yield opened


@pytest.fixture
def read(store):
    """`read(spans, ..., budgets=TOML)` stores the span tables, and connects to the store."""
    from tailgate_analysis import Connection
    from tailgate_analysis.selection import Source
    from tailgate_budgets import parse
    from tailgate_collector.pipeline.writer import Writer

    def fill(*tables, budgets=""):
        declared, writer = parse(budgets, "budgets.toml"), Writer(store)
        writer.use_rules(declared.rules)
        for spans in tables:
            writer.write(spans)
        return Connection(Source(store.client, lambda: declared))

    return fill


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs `tailgate` in `tmp_path`, within this process, which saves a second each time."""
    from tailgate_cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TAILGATE_DB", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tailgate", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        return Result(exit_.value.code, *capfd.readouterr())

    return run
