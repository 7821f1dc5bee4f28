from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tailgate_budgets import Budget, parse, render

names = st.text(max_size=8) | st.sampled_from(["steps", "p95", "p99.9", "max", '"""', "a.b", "\\"])
percentiles = st.sampled_from([50.0, 95.0, 99.0, 99.9, 99.999, 100.0])
times = st.integers(1, 10**13).map(lambda ns: ns / 1e6) | st.integers(1, 999).map(
    lambda n: n * 10.0
)
metrics = st.sampled_from(["duration", "ttft", "time_per_token"])


@st.composite
def lines(draw):
    action = draw(st.just("chat") | names)
    kind = draw(st.sampled_from(["action", "step", "errors"]))
    if kind == "errors":
        return Budget(action, None, "error_rate", None, draw(st.floats(1e-9, 1)), "rate", "file")
    step, metric = (draw(names), "duration") if kind == "step" else (None, draw(metrics))
    return Budget(action, step, metric, draw(percentiles), draw(times), "ms", "file")


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(lines(), unique_by=lambda line: (line.action, line.step, line.label)), names)
def test_what_is_written_is_read_back(written, heading):
    budgets = parse(render(written, window="1h", environment='a "b"', heading=heading))
    assert Counter(budgets.lines()) == Counter(written)
    assert (budgets.window_ms, budgets.environment) == (3_600_000, 'a "b"')


def test_the_text_is_tidy():
    text = """\
# Proposed

window = "24h"

[actions."POST /chat"]
p95 = "1.2s"
ttft = { p95 = "400ms" }
max_errors = "1%"

[actions."POST /chat".steps]
auth = "20ms"
decode = { p95 = "800ms", "p99.9" = "1234ms" }
"""
    assert render(parse(text).lines(), window="24h", heading="Proposed") == text
