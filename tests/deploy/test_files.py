"""Each file in deploy/, and the workflow in the docs, checked by the program that reads it."""

import json
import os
import re
import subprocess
import sys

import pytest
import typer
import yaml

from tailgate_cli.main import app
from tests.deploy.programs import DEPLOY, ROOT, adapted, output_of, program

CHART = DEPLOY / "helm/tailgate"
NODE = "image=x,envSecret=env,accessSecret=access,publicUrl=https://a.example/t"
CLUSTER = f"{NODE},lake.url=s3://b/p,lake.tlsSecret=dask"
(WORKFLOW,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text("utf-8"), re.DOTALL)
# It answers a listing from comments.json, and notes any other call.
GH = """#!/bin/sh
if [ "$3" = --paginate ]; then jq -r "$5" comments.json; else echo "$@" > called; fi
"""


@pytest.mark.parametrize(("values", "workloads"), [(NODE, 1), (CLUSTER, 5)])
def test_the_chart_gives_pods_that_fit_together(values, workloads):
    output_of(helm := program("helm"), "lint", "--strict", CHART, "--set", values)
    objects = list(yaml.safe_load_all(output_of(helm, "template", "t", CHART, "--set", values)))
    pods = [each["spec"]["template"] for each in objects if "template" in each.get("spec", ())]
    assert len(pods) == workloads
    for service in (each for each in objects if each["kind"] == "Service"):
        assert service["spec"]["selector"] in [pod["metadata"]["labels"] for pod in pods]
    serve = typer.main.get_command(app).commands["serve"]
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        assert serve.make_context("serve", container["args"][1:]).params["budgets"]
        volumes = {"data", *(each["name"] for each in pod["spec"]["volumes"])}
        assert {each["name"] for each in container["volumeMounts"]} == volumes


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ("image=x", "set envSecret"),
        ("envSecret=e", "set image"),
        (f"{NODE},lake.url=s3://b", "tlsSecret"),
    ],
)
def test_the_chart_names_what_is_missing(values, advice):
    command = [program("helm"), "template", CHART, "--set", values]
    assert advice in subprocess.run(command, capture_output=True, text=True).stderr


def test_compose():
    tokens = {"TAILGATE_TOKEN": "a", "TAILGATE_INGEST_TOKEN": "b"}
    command = program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config"
    service = yaml.safe_load(output_of(*command, env=os.environ | tokens))["services"]["tailgate"]
    assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}


def test_the_unit(tmp_path):
    here = {"/opt/tailgate/bin/tailgate": sys.executable}
    unit = adapted("tailgate.service", tmp_path / "tailgate.service", here)
    result = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True)
    assert (result.returncode, b"tailgate.service" in result.stderr) == (0, False)


def test_the_image_gets_every_package():
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    assert {path.parts[-3] for path in ROOT.glob("*/tailgate*/py.typed")} <= kept


def test_the_workflow_passes_actionlint():
    assert output_of(program("actionlint"), "-", input=WORKFLOW) == ""


@pytest.mark.parametrize("has_own", [True, False])
def test_the_workflow_edits_only_its_own_comment(tmp_path, has_own):
    program("jq")
    steps = yaml.safe_load(WORKFLOW)["jobs"]["gate"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == "Comment")
    bot, mark = "github-actions[bot]", "<!-- tailgate gate -->"
    posted = [(bot, mark if has_own else "Lint"), ("someone", mark), (bot, "Coverage")]
    comments = [{"id": n, "user": {"login": a}, "body": b} for n, (a, b) in enumerate(posted, 1)]
    for name, text in {
        "gh": GH,
        "gate.md": "Passed",
        "comments.json": json.dumps(comments),
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "gh").chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "MARK": mark,
        "ISSUES": "i",
        "NUMBER": "7",
    }
    output_of("bash", "-ec", script, cwd=tmp_path, env=variables)
    wanted = "api i/comments/1 --method PATCH" if has_own else "api i/7/comments --field"
    assert (tmp_path / "called").read_text().startswith(wanted)
    assert (tmp_path / "comment.md").read_text() == f"{mark}\nPassed"
