"""Makes a run or a sweep, shows what it found, and chooses the exit code."""

from collections.abc import Sequence
from pathlib import Path

from tailgate_analysis.gate import Outcome
from tailgate_analysis.load import RunResult, as_sweep, run_result
from tailgate_analysis.selection import Selection, Traffic, open_source
from tailgate_budgets import Budgets
from tailgate_cli.output.document import show, show_json
from tailgate_cli.output.load import run_blocks, sweep_blocks
from tailgate_cli.output.terminal import say_error, warn
from tailgate_load.plan import Plan
from tailgate_load.running import run
from tailgate_load.sweeping import Rates, sweep
from tailgate_sql.files import Location

_INTERRUPTED = 130


def report_run(
    plan: Plan, db: Location | None, budgets: Budgets, format: str, output: Path | None
) -> int:
    stored, source = run(plan, db, budgets), open_source(db, None, None, budgets)
    result = run_result(source, stored)
    if format == "json":
        show_json(result.as_row(), output)
    elif not stored.distortion:
        blocks = run_blocks(result, Traffic(source, Selection(load_run=stored.name)))
        show(blocks, format, output)
    if stored.distortion:
        say_error(f"the run is not reported: {stored.distortion}")
    return _conclude([result])


def report_sweep(
    plan: Plan,
    rates: Rates,
    db: Location | None,
    budgets: Budgets,
    format: str,
    output: Path | None,
) -> int:
    found = as_sweep(plan.name, sweep(plan, rates, db, budgets))
    if format == "json":
        show_json(found.as_row(), output)
    else:
        show(sweep_blocks(found), format, output)
    return _conclude(found.results)


def _conclude(results: Sequence[RunResult]) -> int:
    measured = [result for result in results if result.latency]
    if measured and not any(result.statuses for result in measured):
        warn(f"The action {measured[0].run.action!r} has no budget; name another with --action.")
    if measured and all(set(each.steps) == {"other"} and not each.joined for each in measured):
        warn("No steps are known. To see them, have the service send spans to `tailgate serve`.")
    if any(result.run.ending == "interrupted" for result in results):
        return _INTERRUPTED
    return Outcome.UNCLEAR if len(measured) < len(results) else 0
