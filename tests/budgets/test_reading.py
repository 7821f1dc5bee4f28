import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailgate_budgets import Budget, Budgets, Rule, TailgateError, parse

FULL = """
window = "2h"
environment = "production"
cold_starts = "exclude"
min_regression = "10%"

[actions.chat]
max = "5s"
p99 = "2s"
p95 = "1.2s"
ttft = { p95 = "400ms" }
time_per_token = "25ms"
max_errors = "0.7%"
abandon_after = "8s"
optional = true
service = "rag"
where = "region = 'eu' -- p99.9 = 1"

[actions.chat.steps]
auth = "20ms"
decode = { p95 = "800ms", p99.9 = "1.3s" }

[[rules]]
span = "SELECT embeddings*"
step = "ann_search"
"""


def judged(text):
    return [(line.step, line.label, line.target) for line in parse(text).lines()]


def test_every_key_is_read_and_lines_keep_their_order():
    budgets = parse(FULL)
    assert judged(FULL) == [
        (None, "max", 5000),
        (None, "p99", 2000),
        (None, "p95", 1200),
        (None, "ttft p95", 400),
        (None, "time per token p99", 25),
        (None, "error rate", 0.007),
        ("auth", "p99", 20),
        ("decode", "p95", 800),
        ("decode", "p99.9", 1300),
    ]
    assert budgets.lines()[0] == Budget("chat", None, "duration", 100, 5000, "ms", "file")
    assert budgets.lines()[5] == Budget("chat", None, "error_rate", None, 0.007, "rate", "file")
    assert (budgets.window_ms, budgets.environment) == (7_200_000, "production")
    assert (budgets.cold_starts, budgets.min_regression) == ("exclude", 0.1)
    assert budgets.rules == [Rule(span="SELECT embeddings*", step="ann_search")]
    assert budgets.warnings == []
    chat = budgets.actions["chat"]
    assert (chat.optional, chat.service, chat.abandon_after_ms) == (True, "rag", 8000)
    assert (chat.where, chat.cold_starts) == ("region = 'eu' -- p99.9 = 1", None)


def test_an_empty_file_is_the_default():
    assert parse("# nothing yet\n") == Budgets()
    assert Budgets().window_ms == 86_400_000


def test_a_bare_step_falls_back_to_p95():
    assert judged('[actions.a]\nmax = "1s"\nsteps.auth = "2ms"')[1] == ("auth", "p95", 2)


def test_a_rule_is_hashable_and_survives_storage():
    rule = Rule(span="GET [a]*", service="db-?", step="cache")
    assert {Rule.model_validate(rule.model_dump())} == {rule}


@pytest.mark.parametrize(
    "typed",
    ['p99.9 = "1.2s"', '"p99.9" = "1200 ms"', "P99.9='1200MS'", 'p99_9\u00a0=\t" 1.2 seconds "'],
)
def test_a_decimal_percentile_may_stand_beside_its_whole_one(typed):
    assert judged(f'[Actions.a]\nP99 = "1s"\n{typed}') == [
        (None, "p99", 1000),
        (None, "p99.9", 1200),
    ]


@pytest.mark.parametrize("name", ["POST /v1/chat", "api.Chat", "p99.9 = x", "a # b", "搜索"])
def test_names_are_kept_as_typed(name):
    (line,) = parse(f'[actions."{name}".steps]\n"{name}" = "1s"').lines()
    assert (line.action, line.step) == (name, name)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("P95 = 1200", 'actions.chat.P95: 1200 has no unit; write "1200ms" or "1200s"'),
        ('p95 = "-1s"', "actions.chat.p95: '-1s' is negative"),
        ('p95 = "0ms"', "actions.chat.p95: is zero"),
        ('p95 = "1,2s"', 'write "1.2s" or "12s"'),
        ("p95 = true", "expected a duration"),
        ('p95 = "1s"\nP95 = "2s"', "actions.chat.P95: repeats p95"),
        ('p95 = "1s"\np95 = "2s"', 'line 3: p95 = "2s" repeats an earlier key'),
        ('p100 = "1s"\nmax = "2s"', "same percentile as p100"),
        ('p999 = "1s"', "did you mean p99.9?"),
        ('p0.95 = "1s"', "did you mean p95?"),
        ('95th = "1s"', "did you mean p95?"),
        ('TTFB = "1s"', "actions.chat.TTFB: unknown key; did you mean ttft?"),
        ('auth = "1s"', "a step goes under [actions.chat.steps]"),
        ('environment = "prod"', "move it above the first [table]"),
        ("max_errors = 1", 'write "1%"'),
        ('max_errors = "0%"', "is zero"),
        ("max_errors = -0.1", "is negative"),
        ('cold_starts = "skip"', "write include or exclude"),
        ("ttft = {}", "is empty"),
        ("p95 = 1.2s  # tight", 'line 2: the value needs quotes; write p95 = "1.2s"'),
        ("ttft = { p95 = 400ms }", 'write ttft = { p95 = "400ms" }'),
        ("p95 = \u201c1.2s\u201d", 'curly quotes are not TOML; write p95 = "1.2s"'),
        ("p95: 1.2s", 'write p95 = "1.2s"'),
        ("[actions.POST /chat.steps]", 'write [actions."POST /chat".steps]'),
        ('[actions.chat.steps]\nvector search = "1s"', 'write "vector search" = "1s"'),
        ('[actions.chat.steps]\ndb.query = "1s"', 'write "db.query"'),
        ("[actions.chat.v2]", 'write [actions."chat.v2"]'),
        ("[actions.chat.step]", "did you mean steps?"),
        ("[action.search]", "did you mean actions?"),
        ("[search]", "write [actions.search]"),
        ('[rules]\nspan = "x"', "write [[rules]]"),
        ('[[rules]]\nspan = "x"', "rules[1]: has no step"),
        ('[[rules]]\nspans = "x"', "rules[1].spans: unknown key; did you mean span?"),
        pytest.param("a" + ".a" * 100_000 + " = 1", "nested too deeply", id="deep key"),
        pytest.param("a = " + "[" * 100_000, "nested too deeply", id="deep array"),
        pytest.param("#" * 2**20, "over 1 MiB", id="large"),
    ],
)
def test_a_mistake_gets_one_line_with_file_key_and_advice(typed, message):
    with pytest.raises(TailgateError) as refusal:
        parse(f"[actions.chat]\n{typed}\n", "team.toml")
    (line,) = str(refusal.value).splitlines()
    assert line.startswith("team.toml")
    assert message in line


@pytest.mark.parametrize(
    ("typed", "warning"),
    [
        (
            'p95 = "1s"\nsteps.auth = "2s"',
            "step auth's p95 of 2 s is above the action's p95 of 1 s",
        ),
        ('p95 = "1s"\np99 = "900ms"', "p99 of 900 ms is below p95 of 1 s"),
        ('max = "1s"\nttft = "2s"', "ttft p95 of 2 s is above the action's max of 1 s"),
        ("", "has no budget"),
    ],
)
def test_a_doubtful_budget_gets_a_warning(typed, warning):
    (found,) = parse(f"[actions.chat]\n{typed}").warnings
    assert found.startswith(f"budgets.toml: actions.chat: {warning}")


def test_a_no_break_space_in_a_rule_gets_a_warning():
    (found,) = parse('[[rules]]\nspan = "SELECT\xa0x*"\nstep = "cache"').warnings
    assert "rules[1]: has a no-break space" in found


def test_a_steps_far_tail_may_exceed_the_actions_p95():
    assert parse('[actions.a]\np95 = "1s"\nsteps.b.p99 = "2s"').warnings == []


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.integers(0, len(FULL)),
    st.integers(0, 8),
    st.text("\"'[]{}=.,#\\\n\0\u2028 p9-é", max_size=4),
)
def test_any_slip_is_read_or_refused_in_one_line(at, removed, typed):
    try:
        budgets = parse(FULL[:at] + typed + FULL[at + removed :])
    except TailgateError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert all(line.target > 0 for line in budgets.lines())
