"""Load runs and sweeps as blocks of a document."""

from collections.abc import Sequence

from tailgate_analysis.explain import action_summary
from tailgate_analysis.load import (
    ENDINGS,
    RunResult,
    Sweep,
    describe_clock,
    describe_run,
    show_rate,
)
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import show_interval, show_value
from tailgate_budgets.model import percentile_key
from tailgate_cli.output.document import Block, Styled, Table
from tailgate_cli.output.verdicts import VERDICTS, action_blocks

_MOST_STEPS = 3


def run_blocks(result: RunResult, traffic: Traffic) -> list[Block]:
    run = result.run
    blocks: list[Block] = [
        Styled(result.line(), "bold"),
        f"Run {run.name}: {describe_run(run)}.",
        "",
        _rates_table([result]),
        "",
        f"The generator's lag was {show_value(run.lag_p99_ms)} at p99. "
        f"It stopped because {ENDINGS[run.ending]}. Times are by {describe_clock(run)}.",
    ]
    if result.errors:
        kinds = ", ".join(f"{kind} × {count:,}" for kind, count in result.errors.items())
        blocks.append(f"Failures: {kinds}.")
    return blocks + action_blocks(traffic, action_summary(traffic, [run.action]).row(0, named=True))


def sweep_blocks(sweep: Sweep) -> list[Block]:
    first, steps = sweep.results[0].run, _largest_steps(sweep.results)
    rank = percentile_key(sweep.results[0].percentile)
    legend = f"The last columns are the largest steps of the critical path near {rank}."
    return [
        Styled(sweep.headline(), "bold"),
        *filter(None, [sweep.takeover_sentence(), *sweep.remarks()]),
        f"Sweep {sweep.name} of {first.action}, to {first.target}. Its runs are named NAME@RATE.",
        f"Times are by {describe_clock(*(each.run for each in sweep.results))}.",
        "",
        _rates_table(sweep.results, steps),
        "",
        *([legend] if steps else []),
        *(f"{show_rate(each.run.rate)}: {each.why}." for each in sweep.results if each.why),
    ]


def _largest_steps(results: Sequence[RunResult]) -> list[str]:
    most: dict[str, float] = {}
    for result in results:
        most |= {step: max(ms, most.get(step, 0)) for step, ms in result.steps.items()}
    return sorted(most, key=lambda step: -most[step])[:_MOST_STEPS] if len(most) > 1 else []


def _rates_table(results: Sequence[RunResult], steps: Sequence[str] = ()) -> Table:
    rank = percentile_key(results[0].percentile)
    streams = any(result.ttft_ms is not None for result in results)
    headers = ["Rate", "Verdict", "Requests", "Sent", "Goodput", "Failed", "Median", rank]
    headers += ["95% interval", *([f"ttft {rank}"] if streams else []), *steps]
    rows: list[list[str | Styled]] = [
        [
            show_rate(result.run.rate),
            Styled(result.outcome_words, VERDICTS.get(result.verdict, VERDICTS["unclear"]).style),
            f"{result.run.requests:,}",
            show_rate(result.sent_rate),
            show_rate(result.goodput),
            show_value(result.error_rate, "rate"),
            show_value(result.p50_ms),
            show_value(result.latency.value if result.latency else None),
            _interval(result),
            *([show_value(result.ttft_ms)] if streams else []),
            *(show_value(result.steps.get(step)) for step in steps),
        ]
        for result in results
    ]
    return Table(headers, rows, [headers[0], *headers[2:]])


def _interval(result: RunResult) -> str:
    return show_interval(result.latency.low, result.latency.high) if result.latency else "–"
