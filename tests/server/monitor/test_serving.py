import json
import logging
import random
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tailgate_budgets import BudgetsFile
from tailgate_server.monitor import delivery, loop
from tailgate_server.running import Settings, running
from tests.server.monitor.receiver import receiving, until
from tests.support.otlp import as_json, otlp_spans
from tests.support.spans import span, traffic

BUDGET = '[actions.ask]\np95 = "100ms"\n'


@pytest.fixture(autouse=True)
def without_rest(monkeypatch):
    """On a loaded machine an evaluation is slow, and the rest after it ten times so."""
    monkeypatch.setattr(loop, "_REST_PER_WORK", 0)
    monkeypatch.setattr(loop, "_LEAST_REST_S", 0)


@pytest.fixture
def hook():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def serve(tmp_path):
    @contextmanager
    def start(budgets):
        path = tmp_path / "budgets.toml"
        path.write_text(budgets)
        with running(Settings(tmp_path / "t.duckdb", BudgetsFile(path), dashboard=False)) as server:
            yield server

    return start


def alert(url, more="", kind="webhook"):
    return f'[[alerts]]\ntype = "{kind}"\nurl = "{url}"\n{more}\n'


def export(server, durations, **options):
    body, headers = as_json(otlp_spans(durations, **options)), {"content-type": "application/json"}
    url = f"{server.otlp_http_url}/v1/traces"
    httpx.post(url, content=body, headers=headers, timeout=30).raise_for_status()


def scrape(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=30).text)
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: [
        s.value
        for s in samples
        if s.name == f"tailgate_{name}" and labels.items() <= s.labels.items()
    ]


def drained(server):
    until(lambda: server.monitor.evaluations)
    until(lambda: not any(c.waiting for c in server.monitor.alerter.workers.values()))


def test_a_breach_is_told_once_across_restarts_and_then_its_recovery(serve, hook):
    budgets = 'dashboard_url = "http://dash.test/"\n' + BUDGET + alert(hook.url, 'on = "breach"')
    with serve(budgets) as server:
        server.ingest.writer.write(traffic([span("ask", 0, 300)] * 30, apart_ms=6000))
        until(lambda: hook.posts)
        drained(server)
    with serve(budgets) as server:
        drained(server)
        assert len(hook.posts) == 1
        export(server, [50] * 2000, hours_ago=0.5)
        until(lambda: len(hook.posts) > 1)
    fired, resolved = (post.body for post in hook.posts)
    assert fired["summary"].startswith("ask's p95 is over budget: 300 ms against 100 ms")
    assert fired["url"] == "http://dash.test/action?action=ask"
    assert (fired["status"], resolved["status"]) == ("firing", "resolved")
    assert fired["alerts"][0]["id"] == resolved["alerts"][0]["id"]


def test_an_undelivered_message_outlasts_a_restart(serve, hook):
    hook.replies = [(503, {"Retry-After": "600"})]
    with serve(BUDGET + alert(hook.url)) as server:
        export(server, [300] * 30)
        until(lambda: hook.posts)
    with serve(BUDGET + alert(hook.url)) as server:
        drained(server)
    refused, accepted = hook.posts
    assert refused.body == accepted.body


@pytest.mark.slow
def test_retries_wait_as_asked_while_another_destination_hangs(serve, hook):
    hook.replies = [(429, {"Retry-After": "2"})]
    with receiving() as hung, serve(BUDGET + alert(hung.url) + alert(hook.url)) as server:
        hung.awake.clear()
        export(server, [300] * 30)
        until(lambda: len(hook.posts) == 2 and hung.posts)
        export(server, [300])
        until(lambda: scrape(server.url)("spans_accepted_total") == [62])
        hung.awake.set()
    assert hook.posts[1].at - hook.posts[0].at >= 2


def test_a_regression_that_breaks_and_burns_a_budget_is_one_message(serve, hook):
    noise = random.Random(1)
    times = [noise.gauss(ms, 3) for ms in [50] * 400 + [200] * 400]
    roots = [span("ask", 0, ms + 5, span("search", 0, ms)) for ms in times]
    with serve(BUDGET + alert(hook.url)) as server:
        server.ingest.writer.write(traffic(roots, hours_ago=0.04))
        until(lambda: hook.posts)
        drained(server)
        (finding,) = server.monitor.latest.findings
        assert server.connection.sql("FROM _findings")["id"].to_list() == [finding.id]
        assert scrape(server.url)("regression_change_seconds", step="search")[0] > 0.14
        assert server.monitor._records.data_version == 1
    (post,) = hook.posts
    assert (post.body["summary"], post.body["step"]) == (finding.summary, "search")
    assert {a["kind"] for a in post.body["alerts"]} == {"regression", "breach", "burn_rate"}
    assert {a["step"] for a in post.body["alerts"]} == {"search"}


@pytest.mark.slow
def test_alertmanager_hears_again_while_it_fires(serve, hook, monkeypatch, tmp_path):
    monkeypatch.setattr(delivery, "RESEND_EVERY_S", 0.1)
    monkeypatch.setenv("AM_TOKEN", "sesame\n")
    destination = alert(hook.url, 'token_env = "AM_TOKEN"', "alertmanager")
    with serve(BUDGET + destination) as server:
        export(server, [300] * 30)
        until(lambda: len(hook.posts) > 2)
        (tmp_path / "new").write_text(BUDGET.replace("100ms", "1s") + destination)
        (tmp_path / "new").replace(tmp_path / "budgets.toml")
        until(lambda: server.monitor.latest.statuses[0].verdict == "unclear")
        export(server, [300] * 100, hours_ago=0.2)
        until(lambda: "outcome" in hook.posts[-1].body[0]["annotations"])
    first, last = hook.posts[0], hook.posts[-1]
    assert (first.path, first.headers["Authorization"]) == ("/api/v2/alerts", "Bearer sesame")
    assert first.body[0]["labels"] == last.body[0]["labels"]
    assert last.body[0]["annotations"]["outcome"] == "budget_changed"


def test_slack_gets_names_as_text_and_no_secret_is_logged(serve, hook, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SLACK_URL", f"{hook.url}/sesame")
    monkeypatch.delenv("UNSET_URL", raising=False)
    hook.replies = [(307, {"Location": f"{hook.url}/elsewhere"})]
    budgets = '[actions."<!channel> *a*"]\np95 = "100ms"\n' + "".join(
        f'[[alerts]]\ntype = "slack"\nurl_env = "{name}"\n' for name in ("SLACK_URL", "UNSET_URL")
    )
    with serve(budgets) as server:
        export(server, [300] * 30, action="<!channel> *a*")
        until(lambda: len(hook.posts) == 2)
        assert scrape(server.url)("alert_destination_up", destination="slack UNSET_URL") == [0]
    assert [post.path for post in hook.posts] == ["/sesame"] * 2
    body = hook.posts[1].body
    assert "<!" not in json.dumps(body)
    assert body["blocks"][0]["text"]["type"] == "plain_text"
    assert "sesame" not in caplog.text
    assert "redirects are not followed" in caplog.text
    assert "the variable UNSET_URL is not set" in caplog.text


def test_both_ports_serve_the_budgets_under_any_name(serve):
    name = 'a"b\\c\né'
    with serve(f'[actions.{json.dumps(name)}]\np95 = "100ms"\nmax_errors = "1%"') as server:
        until(lambda: server.monitor.latest)
        assert scrape(server.url)("budget_verdict", verdict="no_data") == [1, 1]
        export(server, [50, 300] * 50, action=name, hours_ago=0.05)
        until(lambda: scrape(server.url)("budget_requests") == [100, 100])
        value = scrape(server.otlp_http_url)
    assert value("budget_verdict", action=name, percentile="95", verdict="breach") == [1]
    assert (value("budget_observed_seconds"), value("budget_target_ratio")) == ([0.3], [0.01])
    assert value("budget_burn_rate", window="5m") == [10, 0]
    assert value("collector_up") == value("monitor_up") == [1]


def test_a_faulty_action_is_logged_once_and_the_others_are_watched(serve, hook, caplog):
    faulty = '[actions.other]\np95 = "1s"\nwhere = "nonsense > 1"\n'
    with serve(faulty + BUDGET + alert(hook.url)) as server:
        until(lambda: server.monitor.evaluations)
        export(server, [300] * 30)
        until(lambda: hook.posts)
        assert scrape(server.url)("monitor_up") == [0]
    assert caplog.text.count("The monitor could not") == 1


def test_a_destination_can_be_tried(cli, hook, tmp_path):
    (tmp_path / "budgets.toml").write_text(alert(hook.url))
    assert cli("test-alerts").code == 0
    assert hook.posts[0].body["summary"].startswith("[Simulated data] This is a test")
    hook.replies = [(403, {})]
    refused = cli("test-alerts")
    assert (refused.code, "403" in refused.err) == (1, True)
