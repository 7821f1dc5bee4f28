import json

import pytest

from tailgate_budgets import load
from tailgate_cli.files.importing import Import


class Imports:
    """Imports files into one store, and reads its views."""

    def __init__(self, folder, cli):
        self.folder, self.cli, self.count = folder, cli, 0

    def __call__(self, *files):
        """Each is a path, or else the content of a file. Returns the import's summary."""
        run = Import(self.folder / "tailgate.duckdb", load(None), None)
        run.read_all([self._path(file) for file in files])
        return run.summary()

    def _path(self, file):
        if hasattr(file, "exists"):
            return file
        self.count += 1
        path = self.folder / f"file{self.count}"
        path.write_text(file if isinstance(file, str) else json.dumps(file))
        return path

    def sql(self, query):
        result = self.cli("sql", query, "--format", "json")
        assert result.code == 0, result.err
        return [tuple(row.values()) for row in json.loads(result.out)]

    def requests(self, columns="action, round(duration_ms), status"):
        return self.sql(f"SELECT {columns} FROM requests ORDER BY started_at")

    def steps(self):
        totals = self.sql("SELECT step, round(sum(critical_ms)) FROM request_steps GROUP BY 1")
        return {step: ms for step, ms in totals if ms}


@pytest.fixture
def imports(tmp_path, cli, empty_store):
    return Imports(tmp_path, cli)
