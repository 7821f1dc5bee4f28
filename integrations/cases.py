"""Reads each `integration.toml`, and compares a store with the figures that it expects."""

import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
TOLERANCE = 0.05
COUNTS = ("action", "status", "model_calls", "input_tokens", "output_tokens", "ttft_is_first_byte")
DEFAULTS = {"status": "ok", "ttft_is_first_byte": False}


@dataclass
class Case:
    """One way to run an integration's application. README.md describes the fields."""

    name: str
    folder: Path
    command: str
    expected: dict
    path: str | None = None
    redis: bool = False
    quiet: bool = False
    env: dict = field(default_factory=dict)
    clients: int = 1
    warm_up: int = 1
    requests: int = 5

    @property
    def budgets(self):
        """The option that names its rules, if it has any."""
        file = self.folder / "budgets.toml"
        return ["--budgets", file] if file.exists() else []

    @property
    def fixture(self):
        return HERE.parent / "tests/integrations/fixtures" / f"{self.name}.jsonl"


def all_cases():
    for file in sorted(HERE.glob("*/integration.toml")):
        shared = tomllib.loads(file.read_text("utf-8"))
        for suffix, own in shared.pop("cases", {"": {}}).items():
            name = f"{file.parent.name}-{suffix}" if suffix else file.parent.name
            tables = {key: shared.get(key, {}) | own.get(key, {}) for key in ("env", "expected")}
            tables["expected"] = {k: v for k, v in tables["expected"].items() if v is not False}
            yield Case(name, file.parent, **(shared | own | tables))


def read_requests(store, case):
    """The store's requests, oldest first. `steps` has each step's time on the critical path."""
    requests = store.sql("SELECT * FROM requests ORDER BY started_at").to_dicts()
    if case.budgets:  # whatever sent its jobs is a request too
        requests = [each for each in requests if each["action"] == case.expected["action"]]
    steps = defaultdict(dict)
    for id_, step, ms in store.sql("SELECT span_id, step, critical_ms FROM request_steps").rows():
        steps[id_][step] = ms
    return [request | {"steps": steps[request["span_id"]]} for request in requests]


def compare(requests, expected):
    """Yields (figure, expected, found, whether it is right). Times are medians."""
    for key in COUNTS:
        found = {request[key] for request in requests}
        wanted = expected.get(key, DEFAULTS.get(key))
        yield key, wanted, ", ".join(sorted(map(str, found))), found == {wanted}

    first_tokens = [request["ttft_ms"] for request in requests]
    if "ttft_ms" in expected and None not in first_tokens:
        yield close("ttft_ms", expected["ttft_ms"], median(first_tokens))
    else:
        right = "ttft_ms" not in expected and set(first_tokens) == {None}
        yield "ttft_ms", expected.get("ttft_ms"), first_tokens[0], right

    rest = {step for request in requests for step in request["steps"]}
    for names, ms in expected["steps"].items():
        steps = names.split(" + ")
        rest -= set(steps)
        yield close(names, ms, _median_ms(requests, steps))
    allowed = round(TOLERANCE * median(request["duration_ms"] for request in requests))
    found = _median_ms(requests, rest)
    yield f"the rest ({', '.join(sorted(rest))})", f"<{allowed:g}", round(found), found <= allowed


def _median_ms(requests, steps):
    return median(sum(request["steps"].get(step, 0) for step in steps) for request in requests)


def close(figure, expected, found):
    if isinstance(expected, list):
        low, high = expected
    else:
        low, high = expected * (1 - TOLERANCE), expected * (1 + TOLERANCE)
    return figure, expected, round(found), low <= found <= high
