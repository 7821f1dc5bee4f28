"""The rules and the Grafana dashboard, against a real Prometheus and a real Alertmanager."""

import json
import shutil
import time
from contextlib import ExitStack

import httpx
import pytest

from tailgate_demo import BUDGETS_PATH
from tailgate_demo.processes import free_ports
from tailgate_demo.running import fill, sample_service
from tests.deploy.programs import DEPLOY, adapted, listening, program
from tests.server.monitor.receiver import receiving
from tests.support.processes import eventually, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    prometheus, manager = program("prometheus"), program("alertmanager", "prometheus-alertmanager")
    folder, (own, managers) = tmp_path_factory.mktemp("watched"), free_ports(2)
    fill(folder / "tailgate.duckdb", BUDGETS_PATH)
    direct = f'[[alerts]]\ntype = "alertmanager"\nurl = "http://127.0.0.1:{managers}"\n'
    (folder / "budgets.toml").write_text(BUDGETS_PATH.read_text() + direct)
    (folder / "tailgate.token").write_text("none is needed")
    shutil.copy(DEPLOY / "prometheus/tailgate.rules.yml", folder)
    with ExitStack() as stack:
        hook = stack.enter_context(receiving())
        changes = {"http://127.0.0.1:5001": hook.url, "30s": "1s\n  group_interval: 1s"}
        adapted("prometheus/alertmanager.yml", folder / "alertmanager.yml", changes)
        options = "--config.file=alertmanager.yml", "--storage.path=am", "--cluster.listen-address="
        address = f"--web.listen-address=127.0.0.1:{managers}"
        stack.enter_context(listening(managers, folder, manager, address, *options))
        server = stack.enter_context(serving(folder, "--no-dashboard"))
        stack.enter_context(sample_service(server.otlp_http_url))
        changes = {"127.0.0.1:8501": server.url[7:], "9093": managers, "15s": "3s"}
        adapted("prometheus/prometheus.yml", folder / "prometheus.yml", changes)
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"
        options += "--enable-feature=exemplar-storage", f"--web.listen-address=127.0.0.1:{own}"
        stack.enter_context(listening(own, folder, prometheus, *options))

        def get(route, **asked):
            reply = httpx.get(f"http://127.0.0.1:{own}/api/v1/{route}", params=asked, timeout=60)
            if reply.status_code == 503:
                return {"result": []}
            assert reply.status_code == 200, reply.text
            return reply.json()["data"]

        eventually(lambda: get("query", query="tailgate_monitor_up == 1")["result"], 120)
        yield server, get, hook


def test_every_query_of_the_grafana_dashboard_gives_figures(watched):
    server, get, _ = watched
    dashboard = json.loads((DEPLOY / "grafana/tailgate.json").read_text())
    for target in (each for panel in dashboard["panels"] for each in panel["targets"]):
        query = target["expr"].replace("$__rate_interval", "1m")
        query = query.replace("$action", ".*").replace("$environment", ".*")

        def figures(query=query):
            return [one for one in get("query", query=query)["result"] if one["value"][1] != "NaN"]

        assert eventually(figures, 90), query
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = variable["query"].removeprefix("label_values(")[:-1].split(", ")
        assert get(f"label/{label}/values", **{"match[]": metric})
    buckets = 'tailgate_step_duration_seconds_bucket{action="chat", step="ann_search"}'
    example = get("query_exemplars", query=buckets, start=0, end=time.time())[0]["exemplars"][0]
    chosen = f"trace_id = '{example['labels']['trace_id']}' AND step = 'ann_search'"
    ((ms,),) = server.sql(f"SELECT wall_ms FROM request_steps WHERE {chosen}")
    assert float(example["value"]) == pytest.approx(ms / 1000)


def test_alerts_arrive_both_ways_and_the_servers_own_fire_only_once_it_is_gone(watched):
    server, get, hook = watched

    def delivered():
        alerts = (alert for post in hook.posts for alert in post.body["alerts"])
        chats = (each for each in alerts if each["labels"].get("action") == "chat")
        return {each["labels"]["alertname"]: each["annotations"]["summary"] for each in chats}

    def rules():
        return {rule["name"]: rule for group in get("rules")["groups"] for rule in group["rules"]}

    wanted = {"BudgetBreached", "RegressionOpen", "BudgetBurning", "Breach", "Regression"}
    eventually(lambda: {f"Tailgate{name}" for name in wanted} <= set(delivered()), 90)
    assert "slower with v1.5.0, most of all in ann_search." in delivered()["TailgateRegressionOpen"]
    assert {rule["health"] for rule in rules().values()} == {"ok"}
    for name, rule in rules().items():
        assert (rule["state"] == "inactive") == (name.removeprefix("Tailgate") not in wanted), name
        # A misspelt metric would stay quiet too.
        for word in rule["query"].replace("(", " ").split():
            metric = word.partition("{")[0].partition("[")[0].rstrip(")")
            assert not metric.startswith("tailgate_") or get("query", query=metric)["result"], word
    server.process.terminate()
    eventually(lambda: rules()["TailgateDown"]["state"] == "pending", 60)
