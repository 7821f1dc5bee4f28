"""A floor on a score and a ceiling on escalations, from the file to the gate and alerts."""

import json
import sys

import numpy as np
import pytest

from tailgate_analysis.alerting import evaluate
from tailgate_analysis.alerting import messages as troubles
from tailgate_analysis.stats import mean_estimate, rate_estimate
from tailgate_analysis.verdicts import conclusion
from tailgate_budgets import TailgateError, parse, render
from tailgate_dashboard.report.document import html_report
from tailgate_server.monitor import metrics
from tests.support.spans import span, traffic

BUDGETS = """
[actions.chat]
p95 = "30s"
max_escalations = "20%"
min_score = { fit = 0.8 }
"""
APP = """
import sys, time, tailgate
wait_s, fit = map(float, sys.argv[1:])
ids = []
for _ in range(100):
    with tailgate.action("chat"):
        time.sleep(wait_s)
        ids.append(tailgate.trace_id())
for trace_id in ids:
    tailgate.score("fit", fit, trace_id=trace_id)
"""


def chats(scores, escalated=0):
    def chat(n, score):
        marks = {"tailgate.score.fit": score, "tailgate.escalated": n % 10 < escalated}
        return span("chat", 0, 5, attributes=marks)

    return traffic([chat(*each) for each in enumerate(scores)], hours_ago=0.05)


def line(connection, metric="score:fit"):
    return connection.sql("FROM budget_status").filter(metric=metric).row(0, named=True)


def test_the_lines_are_written_back_as_they_were_read():
    lines = parse(BUDGETS.replace("0.8", '"80%", "log.p" = -2')).lines()
    assert [(each.label, each.target, each.is_floor) for each in lines[1:]] == [
        ("escalation rate", 0.2, False),
        ("fit score", 0.8, True),
        ("log.p score", -2, True),
    ]
    assert parse(render(lines, window="1h")).lines() == lines
    assert "perfect mean" in parse(BUDGETS.replace("0.8", "1")).warnings[0]


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("0.8", "write min_score = {"),
        ("{}", "is empty"),
        ("{ a = nan }", "is not a score"),
        ("{ a.b = 1 }", "quote it"),
    ],
)
def test_a_mistaken_floor_gets_advice(typed, advice):
    with pytest.raises(TailgateError) as raised:
        parse(f"[actions.chat]\nmin_score = {typed}")
    assert advice in str(raised.value)


def test_on_passes_and_failures_the_interval_is_the_binomial_one():
    passed = np.random.default_rng(0).random(300) < 0.9
    mean, rate = mean_estimate(passed.astype(float)), rate_estimate(passed, None)
    assert (mean.low, mean.high) == pytest.approx((rate.low, rate.high))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: rng.beta(8, 2, 3), 0.8),
        (lambda rng: 0.9 * (rng.random(30) > 0.08), 0.828),  # often all equal
        (lambda rng: rng.choice([1.0, 4, 5], 40, p=[0.05, 0.45, 0.5]), 4.35),
        (lambda rng: rng.beta(8, 2, 60).repeat(20), 0.8),  # in runs
    ],
)
def test_the_interval_covers_the_true_mean(draw, truth):
    rng = np.random.default_rng(1)
    estimates = [mean_estimate(draw(rng)) for _ in range(400)]
    assert np.mean([each.low <= truth <= each.high for each in estimates]) >= 0.93


def test_a_few_good_scores_prove_nothing_until_as_many_come_as_were_asked_for(read):
    status = line(read(chats([0.9] * 5 + [None] * 95), budgets=BUDGETS))
    assert (status["verdict"], status["note"]) == ("unclear", "Given for 5 of 100 requests.")
    assert 20 < status["more_requests"] < 40
    assert line(read(chats([0.9] * status["more_requests"]), budgets=BUDGETS))["verdict"] == "ok"


def test_a_misspelt_score_holds_up_the_gate(read):
    status = line(read(chats([0.9]), budgets=BUDGETS.replace("fit", "Fit")), "score:Fit")
    assert (status["verdict"], "the nearest is 'fit'" in status["note"]) == ("no_data", True)


def test_a_floor_is_below_and_never_over(read):
    found = read(chats([0.5] * 200), budgets=BUDGETS).traffic()
    assert conclusion(found) == "1 of 1 action is below a quality floor"
    page = html_report(found, []).decode()
    assert ("Below its floor" in page, "Over budget" in page) == (True, False)


def test_alerts_and_metrics_tell_of_both_and_only_escalations_burn(read):
    budgets = BUDGETS + '[[burn_rates]]\nlong = "1h"\nfactor = 2'
    look = evaluate(read(chats([0.5] * 200, escalated=6), budgets=budgets).source)
    assert not look.problems
    assert [troubles.of_status(look, status).summary for status in look.statuses[1:]] == [
        "chat's escalation rate is over budget: 60% against 20%, in 200 requests.",
        "chat's fit score is below its floor: 0.5 against 0.8, in 200 scored requests.",
    ]
    (burn,) = (burn for burn in look.burns if burn.is_firing)
    assert "60% of 200 requests escalated" in troubles.of_burn(look, burn).summary
    gauges = {family.name: family.samples for family in metrics._budgets(look)}
    assert [each.value for each in gauges["tailgate_budget_observed_score"]] == [0.5]


def test_a_release_that_is_faster_but_worse_fails_the_gate(cli, tmp_path):
    (tmp_path / "budgets.toml").write_text(BUDGETS)
    app = ("--", sys.executable, "-c", APP)
    assert cli("run", "--save-baseline", "main.parquet", *app, 0.01, 0.9).code == 0
    worse = cli("run", "--baseline", "main.parquet", "--json", "j", "--junit", "x", *app, 0, 0.6)
    result = json.loads((tmp_path / "j").read_text())
    assert worse.code == 1
    assert [row["verdict"] for row in result["budgets"]] == ["ok", "ok", "breach"]
    assert result["actions"][0]["change_ms"] < 0
    assert "is below its floor of 0.8: 0.6 over 100 scored" in (tmp_path / "x").read_text()
