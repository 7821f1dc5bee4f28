"""Commands import only what they need. benchmarks/startup.py has the times."""

import subprocess
import sys

import pytest

from tests.support.processes import environment

HEAVY = {
    *("aiohttp", "altair", "duckdb", "grpc", "httpx", "numpy", "opentelemetry", "pandas"),
    *("polars", "pyarrow", "pydantic", "rich", "scipy", "starlette", "streamlit"),
}


def heavy_imports(folder, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tailgate_cli", *arguments]
    done = subprocess.run(
        command, cwd=folder, env=environment(), capture_output=True, text=True, check=True
    )
    return HEAVY & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy(tmp_path):
    assert heavy_imports(tmp_path, "--help") == set()


def test_a_plain_query_imports_no_analysis(store, tmp_path):
    store.close()
    needed = {"duckdb", "numpy", "pyarrow", "pydantic", "rich"}  # Typer parses with pydantic
    assert "duckdb" in (found := heavy_imports(tmp_path, "sql", "select 1")) and found <= needed


@pytest.mark.parametrize(("arguments", "code"), [(["--help"], 0), ([], 2)])
def test_help_lists_the_commands_once(cli, arguments, code):
    result = cli(*arguments)
    assert (result.code, result.out.count("import-scores")) == (code, 1)


def test_a_named_budgets_file_is_checked_even_if_the_query_does_not_need_it(cli):
    assert "absent.toml does not exist" in cli("sql", "select 1", "--budgets", "absent.toml").err
