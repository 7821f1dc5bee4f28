"""Predicts each lever's p95 from a running service, makes the change there, and measures.

    python -m benchmarks.whatif [--quick] [--seed N] [--keep FOLDER]

The service (whatif_service.py) sends its spans through the SDK to a real collector. Its work is
simulated: sleeps, with the same seeded draws before and after. It exits 1 if a target is missed.
"""

import argparse
import asyncio
import gc
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import tailgate
from benchmarks.whatif_service import PREFIX, Variant, run
from tailgate_analysis import connect
from tailgate_analysis.connection import Connection
from tailgate_analysis.whatif import Study, from_options
from tests.support.processes import eventually, serving

TARGET, TARGET_WITH_A_QUEUE = 0.05, 0.15
MOST_LAG_MS = 20

BASELINES = {
    "chat": Variant(),
    "agent": Variant(tools=4),
    "unstreamed": Variant(streams=False),
    "cold": Variant(cold_rate=0.1),
    "queue at 0.5": Variant(utilisation=0.5),
    "queue at 0.7": Variant(utilisation=0.7),
}


@dataclass(frozen=True)
class Case:
    baseline: str
    levers: dict[str, Any]
    change: dict[str, Any]
    metric: str = "duration"

    @property
    def variant(self) -> Variant:
        return replace(BASELINES[self.baseline], **self.change)


CASES = [
    Case("chat", {"scale": "decode=0.5"}, {"decode": 0.5}),
    Case("chat", {"scale": "ann_search=0.1"}, {"search": 0.1}),  # the other branch takes over
    Case("chat", {"scale": "ann_search=0.1"}, {"search": 0.1}, "ttft"),
    Case("chat", {"remove": "rerank"}, {"rerank": False}),
    Case("chat", {"parallel": "profile,history"}, {"together": True}),
    Case("agent", {"parallel": "tool"}, {"together": True}),
    Case("chat", {"shorten_output": 0.5}, {"answer_share": 0.5}),
    Case("unstreamed", {"shorten_output": 0.5}, {"answer_share": 0.5}),
    Case("chat", {"max_tokens": 50}, {"max_tokens": 50}),
    Case("chat", {"no_reasoning": True}, {"reasoning": False}),
    Case("chat", {"no_reasoning": True}, {"reasoning": False}, "ttft"),
    Case("chat", {"cache_hit_rate": 0.7}, {"hit_rate": 0.7}),
    Case("chat", {"prefix_hit_rate": 0.8 * PREFIX}, {"prefix_rate": 0.8}),
    Case("unstreamed", {"stream": True}, {"streams": True}, "ttft"),
    Case("cold", {"no_cold_starts": True}, {"cold_rate": 0}),
    Case(
        "chat",
        {"remove": "rerank", "max_tokens": 50, "no_reasoning": True},
        {"rerank": False, "max_tokens": 50, "reasoning": False},
    ),
    Case("queue at 0.7", {"slots": "+1"}, {"slots": 4}),
    Case("queue at 0.5", {"load": 1.4}, {"utilisation": 0.7}),
    Case("queue at 0.7", {"scale": "decode=0.5"}, {"decode": 0.5}),
    Case("queue at 0.5", {"scale": "decode=2.2"}, {"decode": 2.2}),
    Case("queue at 0.7", {"cache_hit_rate": 0.5}, {"hit_rate": 0.5}),
    Case("queue at 0.7", {"load": 1.33, "slots": 4}, {"utilisation": 0.7 * 1.33, "slots": 4}),
]


def action_names() -> dict[Variant, str]:
    names = {case.variant: f"variant {chr(97 + number)}" for number, case in enumerate(CASES)}
    return names | {variant: name for name, variant in BASELINES.items()}


def record(folder: Path, count: int, seed: int) -> None:
    variants = {name: variant for variant, name in action_names().items()}
    with serving(folder, "--no-dashboard") as server:
        tailgate.init(endpoint=server.otlp_http_url, resource={"tailgate.simulated": True})
        with tailgate.action("first"):  # the process's own cold start
            pass
        gc.freeze()
        lag_ms = 1000 * np.quantile(asyncio.run(run(variants, count, seed)), 0.99)
        busy = "; the machine was too busy for these figures to count" * bool(lag_ms > MOST_LAG_MS)
        print(
            f"{count:,} requests each. The service's timers ran {lag_ms:.1f} ms late at p99{busy}."
        )
        assert tailgate.flush(60)
        expected = [(len(variants) * count + 1,)]
        eventually(lambda: server.sql("SELECT count(*) FROM requests") == expected, 60)


def compare(folder: Path) -> bool:
    traffic, names = connect(folder / "tailgate.duckdb").traffic(since="all"), action_names()
    studies = {name: Study(traffic, name) for name in BASELINES}
    print("| Service | Levers | Before | Predicted | Measured | Error | Busy |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    all_met = True
    for case in CASES:
        prediction = studies[case.baseline].predict(from_options(**case.levers), case.metric)
        measured = (
            Connection(traffic.source)
            .sql(
                f"SELECT quantile_disc({case.metric}_ms, 0.95) FROM requests "
                f"WHERE action = '{names[case.variant]}'"
            )
            .item()
        )
        predicted = prediction.line.after.observed
        error = predicted / measured - 1
        is_met = abs(error) <= (TARGET_WITH_A_QUEUE if case.variant.utilisation else TARGET)
        all_met &= is_met
        options = " ".join(lever.option for lever in prediction.levers)
        metric = ", first token" * (case.metric == "ttft")
        busy = [f"{q.utilisation:.2f} → {q.utilisation_after:.2f}" for q in prediction.queues]
        print(
            f"| {case.baseline.split()[0]} | `{options}`{metric} "
            f"| {prediction.line.observed_ms:.0f} | {predicted:.0f} | {measured:.0f} "
            f"| {error:+.1%}{' MISSED' * (not is_met)} | {''.join(busy)} |"
        )
    return all_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="300 requests each, not 1,500")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="keep the store here, or reuse one that is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "tailgate.duckdb").exists():
            record(folder, 300 if options.quick else 1500, options.seed)
        sys.exit(0 if compare(folder) else 1)


if __name__ == "__main__":
    main()
