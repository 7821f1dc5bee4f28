import re
from pathlib import Path

from docs import generate
from tests.support.spans import span, traffic

ROOT = Path(__file__).parents[1]


def test_the_generated_references_are_current():
    for path, text in generate.pages():
        assert path.read_text("utf-8") == text, "run `make docs`"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in pages if f"docs/{page.name}" not in readme] == []


def test_the_sql_examples_return_rows(read):
    chat = span("chat", 0, 100, span("auth", 0, 9), attributes={"tier": "pro"})
    connection = read(traffic([chat] * 5), budgets='[actions.chat]\np95 = "1s"')
    examples = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        assert len(connection.sql(example))
