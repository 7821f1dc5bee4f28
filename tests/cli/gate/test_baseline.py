import json
from xml.etree import ElementTree

import pytest

from tailgate import attributes


def check(cli, *arguments):
    result = cli("check", "--format", "json", *arguments)
    return result.code, json.loads(result.out)


@pytest.mark.parametrize("baseline", ["v1", "3h..1h"])
@pytest.mark.parametrize(("search_ms", "code"), [(100, 0), (50, 0), (150, 1)])
def test_a_baseline_alone_fails_only_a_regression(cli, fill, baseline, search_ms, code):
    fill(100, release="v1", hours_ago=2)
    fill(search_ms, 250, release="v2")
    got, answer = check(cli, "--baseline", baseline)
    (chat,) = answer["actions"]
    assert (got, chat["baseline_requests"], chat["candidate_requests"]) == (code, 300, 250)
    root = chat["root_cause"]
    assert (root and (root["step"], root["cause"])) == (("ann_search", "slower") if code else None)


@pytest.mark.parametrize(
    "sides", [["v1"], ["3h..1h"], ["v1", "--candidate", "5h.."], ["old.parquet"]]
)
def test_the_baseline_does_not_fail_the_budget_that_the_candidate_mended(cli, fill, budgets, sides):
    budgets('[actions.chat]\np95 = "150ms"')
    fill(200, release="v1", hours_ago=2)
    cli("export", "old.parquet")
    fill(100, 250, release="v2")
    code, answer = check(cli, "--baseline", *sides)
    assert (code, answer["budgets"][0]["requests"], cli("check").code) == (0, 250, 1)


@pytest.mark.parametrize("toml", ["", '[actions.chat]\np95 = "1s"'])
@pytest.mark.parametrize(("search_ms", "unnamed", "named"), [(100, 3, 0), (150, 1, 1)])
def test_dead_data_can_fail_but_never_pass(cli, fill, budgets, toml, search_ms, unnamed, named):
    budgets(toml)
    fill(100, release="v1", hours_ago=100)
    fill(search_ms, release="v2", hours_ago=50)
    assert cli("check", "--baseline", "v1").code == unnamed
    assert cli("check", "--baseline", "v1", "--release", "latest").code == named


def test_a_thin_comparison_holds_the_gate_only_without_a_budget(cli, fill, budgets):
    fill(100, 10, release="v1", hours_ago=2)
    fill(100, release="v2")
    assert cli("check", "--baseline", "v1").code == 3
    assert cli("check", "--baseline", "v1", "--allow-unclear").code == 0
    budgets('[actions.chat]\np95 = "1s"')
    assert cli("check", "--baseline", "v1").code == 0


def test_an_action_that_vanished_must_be_optional(cli, fill, budgets):
    fill(100, release="v1", hours_ago=2)
    fill(100, release="v1", hours_ago=2, action="search")
    fill(100, release="v2")
    assert cli("check", "--baseline", "v1").code == 3
    budgets("[actions.search]\noptional = true")
    assert cli("check", "--baseline", "v1").code == 0


def test_fast_failures_do_not_pass(cli, fill):
    fill(100, release="v1", hours_ago=2)
    fill(5, release="v2", status=2)
    assert cli("check", "--baseline", "v1").code == 3


def test_a_saved_baseline_is_carried_and_a_failure_does_not_replace_it(cli, fill, tmp_path):
    carried = ["--baseline", "ci/main.parquet", "--save-baseline", "ci/main.parquet"]
    fill(100, db="first.duckdb")
    fill(150, db="second.duckdb")
    refused = cli("check", "--db", "first.duckdb", *carried)
    assert (refused.code, "--allow-missing-baseline" in refused.err) == (2, True)
    first = cli("check", "--db", "first.duckdb", *carried, "--allow-missing-baseline")
    assert (first.code, "nothing was compared" in first.err) == (0, True)
    saved = (tmp_path / "ci/main.parquet").read_bytes()
    assert cli("check", "--db", "second.duckdb", *carried).code == 1
    assert (tmp_path / "ci/main.parquet").read_bytes() == saved
    assert "got slower" in cli("compare", "--db", "second.duckdb", *carried[:2]).out


def test_bad_sides_get_one_line(cli, fill):
    fill(100, release="v1", hours_ago=2)
    fill(100, release="v2")
    for arguments, says in [
        (["--baseline", "v0"], "v2, v1"),
        (["--baseline", "v2"], "in the baseline v2 too"),
        (["--baseline", "9h..8h"], "has no requests"),
        (["--baseline", ""], "is empty"),
        (["--candidate", "v2"], "needs a --baseline"),
        (["--save-baseline", "tailgate.duckdb"], ".parquet"),
    ]:
        result = cli("check", *arguments)
        assert (result.code, result.err.count("\n"), says in result.err) == (2, 1, True), result.err


def test_reports_agree_and_keep_names_as_text(cli, fill, budgets, tmp_path):
    name, labels = "</details>&|\x01\uffff @all", {attributes.SIMULATED: True}
    budgets('[actions.silent]\np95 = "1s"\nsteps.auth = "1s"')
    fill(100, action=name, release="v1", hours_ago=2, **labels)
    fill(150, action=name, release="v2", **labels)
    result = cli("check", "--baseline", "v1", "--junit", "out/j.xml", "--markdown", "m.md")
    suite = ElementTree.parse(tmp_path / "out/j.xml").find("testsuite")
    markdown = (tmp_path / "m.md").read_text()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("3111")
    assert "ann_search" in suite.find(".//failure").get("message")
    lead = markdown.partition("<details>")[0]
    assert "Fail: 1 regression" in lead.splitlines()[0]
    assert "ann_search" in lead
    assert markdown.count("</details>") == 1
    assert all("simulated data" in text for text in (result.out, lead, suite.get("name")))


def test_markdown_fits_a_comment(cli, fill, budgets):
    steps = "\n".join(f'{"long" * 50}{n} = "1s"' for n in range(300))
    budgets(f'[actions.chat]\np95 = "1ms"\n[actions.chat.steps]\n{steps}')
    fill(100)
    markdown = cli("check", "--format", "markdown").out
    assert 40_000 < len(markdown) < 65_536
    assert markdown.endswith("</details>\n")
