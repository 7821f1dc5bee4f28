"""Runs the gate on a store, reports it, and saves a baseline."""

from pathlib import Path

from tailgate_analysis.change import side
from tailgate_analysis.gate import Outcome, check_budgets, check_change, choose_sides
from tailgate_analysis.text import counted
from tailgate_budgets import TailgateError
from tailgate_cli.files import exporting
from tailgate_cli.gate import baselines
from tailgate_cli.gate.options import Gating
from tailgate_cli.gate.report import Report, publish
from tailgate_cli.options import Reading
from tailgate_cli.output.terminal import warn
from tailgate_sql.files import location


def check_options(reading: Reading, gating: Gating) -> None:
    """What can be refused before any work is done."""
    if gating.baseline is not None and not gating.baseline.strip():
        raise TailgateError("--baseline is empty; give a release, a range FROM..TO or a file")
    if gating.candidate and not gating.baseline:
        raise TailgateError("--candidate needs a --baseline; to judge one release, use --release")
    if gating.pair_by is not None and not (gating.baseline or gating.save_baseline):
        raise TailgateError("--pair-by needs a --baseline whose requests to pair with")
    if _lacks_file(gating) and not gating.allow_missing_baseline:
        raise TailgateError(
            f"there is no baseline at {gating.baseline}; make one with --save-baseline, "
            "and pass --allow-missing-baseline where a first run has none"
        )
    if gating.save_baseline:
        exporting.check_destination(gating.save_baseline, location(reading.db))


def run_gate(reading: Reading, gating: Gating) -> Outcome:
    source, selection = reading.source(), reading.selection(ends_now=True)
    if gating.baseline and not _lacks_file(gating):
        with baselines.opened(gating.baseline, source) as baseline:
            sides = choose_sides(source, selection, baseline, gating.candidate)
            result = check_change(sides, allow_unclear=gating.allow_unclear, pair_by=gating.pair_by)
            report = Report(result, sides.judged, sides)
            publish(report, gating)
    else:
        report = _budgets_alone(reading, gating)
        publish(report, gating)
    if gating.save_baseline:
        _save(report, gating.save_baseline, gating.baseline)
    return report.gate.outcome


def _budgets_alone(reading: Reading, gating: Gating) -> Report:
    traffic = reading.traffic(ends_now=True)
    if gating.candidate:
        traffic = side(traffic.source, traffic.selection, gating.candidate)
    may_lack_budgets = bool(gating.baseline or gating.save_baseline)
    result = check_budgets(
        traffic, allow_unclear=gating.allow_unclear, may_lack_budgets=may_lack_budgets
    )
    note = gating.baseline and f"There is no baseline at {gating.baseline}; nothing was compared."
    return Report(result, traffic, note=note)


def _lacks_file(gating: Gating) -> bool:
    path = baselines.file_of(gating.baseline or "")
    return path is not None and not path.exists()


def _save(report: Report, path: Path, baseline: str | None) -> None:
    traffic = report.traffic
    compared_with = report.sides and baselines.file_of(baseline or "")
    if not traffic.scope.requests:
        warn(f"No baseline was saved to {path}, because there are no requests.")
    elif report.gate.outcome and compared_with and compared_with.resolve() == path.resolve():
        warn(f"{path} was kept, because the gate did not pass; delete it to accept this change.")
    else:
        exporting.export(traffic.source, traffic.scope.filter, path)
        warn(f"Saved {counted(traffic.scope.requests, 'request')} as the baseline {path}.")
