"""Every flag is still accepted. `--help` ends a command once its line has been parsed."""

import pytest

from tests.compat.harness import batch

# A flag with `=` takes a value: any, or one of those listed.
READING = (
    "--db=X --url=X --budgets=X --action=X --release=X --environment=X --load-run=X "
    "--since=X --until=X --where=X"
)
FLAGS = {
    "demo": "--port=X --otlp-http-port=X --otlp-grpc-port=X --browser --no-browser",
    "serve": (
        "--db=X --budgets=X --host=X --port=X --otlp-http-port=X --otlp-grpc-port=X "
        "--dashboard --no-dashboard --allow-host=X --cors-origin=X --tls-cert=X --tls-key=X"
    ),
    "import": "--db=X --budgets=X --release=X --format=table|json",
    "init": f"{READING} --force --print",
    "report": f"{READING} --format=table|json|markdown|html --output=X -o=X",
    "check": (
        f"{READING} --baseline=X --candidate=X --save-baseline=X --allow-missing-baseline "
        "--allow-unclear --format=table|json|junit|markdown --output=X -o=X --json=X "
        "--junit=X --markdown=X"
    ),
    "run": (
        f"{READING} --baseline=X --candidate=X --save-baseline=X --allow-missing-baseline "
        "--allow-unclear --format=table|json|junit|markdown --output=X -o=X --json=X "
        "--junit=X --markdown=X"
    ),
    "load": (
        "--action=X --method=X --header=X -H=X --body=X --bodies=X --score=X --rate=X "
        "--sweep=X --arrivals=X --speed=X --seed=X --warm-up=X --duration=X --requests=X "
        "--precision=X --timeout=X --max-in-flight=X --max-lag=X --name=X --db=X --budgets=X "
        "--format=table|json|markdown --output=X -o=X"
    ),
    "compare": (
        f"{READING} --baseline=X --candidate=X --metric=duration|ttft --percentile=X "
        "--format=table|json|markdown --output=X -o=X"
    ),
    "regressions": f"{READING} --format=table|json|markdown --output=X -o=X",
    "whatif": (
        f"{READING} --scale=X --remove=X --parallel=X --shorten-output=X --max-tokens=X "
        "--no-reasoning --cache-hit-rate=X --prefix-hit-rate=X --stream --no-cold-starts "
        "--slots=X --load=X --hedge=X --prices=X --metric=duration|ttft --percentile=X "
        "--format=table|json|markdown --output=X -o=X"
    ),
    "pareto": (
        f"{READING} --by=X --prices=X --budget=X --metric=duration|ttft --percentile=X "
        "--headroom=X --score=X --floor=X --max-errors=X --prefer=cost|quality|latency "
        "--vary=X --matrix=X --rate=X --requests=X --rounds=X --arrivals=poisson|constant "
        "--warm-up=X --method=X --header=X -H=X --body=X --bodies=X --timeout=X --max-lag=X "
        "--name=X --format=table|json|markdown --output=X -o=X"
    ),
    "sql": f"{READING} --format=table|json|csv|parquet|markdown --output=X -o=X --timeout=X",
    "export": f"{READING} --output=X -o=X",
    "backup": "--db=X",
    "rebuild": "--db=X --budgets=X",
    "import-scores": "--db=X --format=table|json",
    "test-alerts": "--budgets=X",
}


def line(command):
    flags = (flag.partition("|")[0].replace("=", " ") for flag in FLAGS[command].split())
    return f"{command} {' '.join(flags)} --help"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    lines = [*map(line, FLAGS), "--help", "report --no-such-flag --help"]
    return batch(tmp_path_factory.mktemp("flags"), lines)


@pytest.mark.parametrize("command", FLAGS)
def test_flags_are_accepted(results, command):
    code, out, err = results[line(command)]
    assert code == 0, err
    assert command in results["--help"][1]
    for flag in FLAGS[command].split():
        if "|" in flag:
            assert all(choice in out for choice in flag.partition("=")[2].split("|")), flag


def test_help_does_not_hide_an_unknown_flag(results):
    assert results["report --no-such-flag --help"][0] == 2
