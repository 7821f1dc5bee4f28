from tests.support.spans import span, traffic


def release(name, hours_ago, action="", auth=""):
    step = span("x", 0, 1, attributes={"tailgate.step": "auth", "tailgate.budget": auth})
    root = span("x", 0, 5, step, attributes={"tailgate.action": "ask", "tailgate.budget": action})
    return traffic([root], release=name, hours_ago=hours_ago)


def budgets(connection):
    return connection.sql("SELECT step, percentile, target, source FROM budgets").rows()


def test_a_bare_step_budget_takes_the_actions_first_percentile(read):
    connection = read(release("v1", 1, "p99=200", "budget=20"))
    assert budgets(connection) == [(None, 99, 200, "code"), ("auth", 99, 20, "code")]


def test_the_file_wins(read):
    connection = read(release("v1", 1, "p95=200 p99=300"), budgets='[actions.ask]\np95 = "1s"')
    assert budgets(connection) == [(None, 95, 1000, "file"), (None, 99, 300, "code")]


def test_the_newest_release_wins_and_a_loosened_budget_is_pointed_out(read):
    still_running = release("v1", 0.1, "p95=100")
    connection = read(release("v2", 1, "p95=200"), release("v1", 2, "p95=100"), still_running)
    assert budgets(connection) == [(None, 95, 200, "code")]
    assert "it was 100 ms in release v1" in connection.budget_status()["note"].item()


def test_a_budget_that_the_code_no_longer_declares_is_gone(read):
    connection = read(release("v1", 2, "p95=100", "budget=5"), release("v2", 1, "p95=100"))
    assert budgets(connection) == [(None, 95, 100, "code")]
