"""Sends one simulated request, giving `init` every argument, and prints its trace id."""

import sys

import tailgate

endpoint, protocol, token = sys.argv[1:]
tailgate.init(
    service="sender",
    release="v3",
    environment="test",
    endpoint=endpoint,
    protocol=protocol,
    headers={"authorization": f"Bearer {token}"},
    resource={"tailgate.simulated": True},
    sample_rate=1.0,
    flush_per_action=False,
    other_spans=True,
    enabled=True,
    budgets="budgets.toml",
    profile=True,
)
with tailgate.action("sent"):
    tailgate.score("early", True)
    trace_id = tailgate.trace_id()
tailgate.score(name="late", value=0.5, trace_id=trace_id)
assert tailgate.flush(timeout=120) is True
print(trace_id)
