"""What import-linter cannot see."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_only_the_store_names_its_tables():
    schema = "".join(file.read_text() for file in ROOT.glob("sql/*/schema/*.sql"))
    private = re.findall(r"CREATE (?:TABLE|VIEW) (_\w+)", schema)
    assert "_spans" in private
    in_sql = re.compile(rf"(?:FROM|JOIN|INTO|UPDATE)\s+(?:{'|'.join(private)})\b")
    sources = (
        file for file in ROOT.glob("*/tailgate*/**/*.py") if not file.is_relative_to(ROOT / "sql")
    )
    assert [file.name for file in sources if in_sql.search(file.read_text("utf-8"))] == []
