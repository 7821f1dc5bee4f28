from contextlib import closing

from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store
from tests.collector.attribution.test_calls import call, tool
from tests.support.spans import span, traffic

HOSTILE = "=<img src=/x onerror=alert(1)> ![a](/y) **b** :red[c] $d$ '\"; -- &e=f#%41 {g} \\ é"
BUDGETS = """
[actions.chat]
p95 = "300ms"
steps = { auth = "20ms", ann_search = "100ms" }
[actions.search]
p95 = "1s"
"""


def chat(search_ms):
    steps = span("auth", 0, 10), span("ann_search", 10, 10 + search_ms)
    return span("chat", 0, search_ms + 50, *steps)


def hostile():
    failure = {"status": 2, "status_message": HOSTILE, "attributes": {HOSTILE: HOSTILE}}
    return span(HOSTILE, 0, 50, span(HOSTILE + "!", 5, 45, **failure))


def support(turns):
    """Each turn has a longer prompt, and all but the last run the same search."""
    steps = []
    for turn in range(turns):
        steps.append(call(turn * 100, turn * 100 + 60, 500 * (turn + 1)))
        steps.append(tool("search", turn * 100 + 60, turn * 100 + 100, "same"))
    return span("support", 0, turns * 100 - 40, *steps[:-1], attributes={"session.id": HOSTILE})


def fill(folder):
    (folder / "budgets.toml").write_text(BUDGETS)
    agent = span("agent", 0, 1000, *(span(f"tool{n % 40}", n, n + 1) for n in range(999)))
    with closing(Store.open(folder / "tailgate.duckdb")) as store:
        for spans in (
            traffic([chat(50 + n / 100) for n in range(200)], hours_ago=0.8, release="v1"),
            traffic([chat(400 + n / 100) for n in range(200)], release="v2"),
            traffic([span("search", 0, 80)] * 500 + [agent]),
            traffic([support(turns) for turns in (1, 2, 2, 3)]),
            traffic([hostile()], hours_ago=0.6, release="v0", environment=HOSTILE),
            traffic([hostile()], release=HOSTILE, environment=HOSTILE),
        ):
            Writer(store).write(spans)
