"""Runs one plan at rising rates, until its budget no longer holds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tailgate_analysis.load import RunResult, run_result
from tailgate_analysis.selection import open_source
from tailgate_budgets import Budgets, TailgateError
from tailgate_load.plan import USUAL_PRECISION, Plan
from tailgate_load.running import NothingMeasured, run
from tailgate_sql.files import Location

MAX_RATES = 40

_USUAL_SECONDS = 60
_NARROWINGS = 2

logger = logging.getLogger("tailgate")


@dataclass(frozen=True)
class Rates:
    rising: Sequence[float]
    narrows: bool = False  # then tries between the last rate that held and the first that did not


def parse_rates(text: str) -> Rates:
    """`1,2,4` is those; `1..64` doubles from one to the other."""
    low, is_range, high = text.partition("..")
    typed = [part.strip() for part in ([low, high] if is_range else text.split(","))]
    try:
        rates = [float(part) for part in typed]
    except ValueError:
        rates = []
    is_rising = rates == sorted(set(rates)) and all(0 < rate < 1e9 for rate in rates)
    if not (is_rising and 2 <= len(rates) <= MAX_RATES):
        raise TailgateError(
            f"--sweep takes 2 to {MAX_RATES} rising rates, as in 0.5,1,2,4, or a range like 1..64"
        )
    if is_range:
        doubled = (rates[0] * 2**times for times in range(MAX_RATES))
        rates = [*(rate for rate in doubled if rate < rates[1]), rates[1]]
    return Rates(rates, bool(is_range))


def sweep(plan: Plan, rates: Rates, db: Location | None, budgets: Budgets) -> list[RunResult]:
    """The runs are named NAME@RATE, after the plan."""
    if plan.duration_s is None and plan.requests is None:
        plan = replace(plan, duration_s=_USUAL_SECONDS, precision=plan.precision or USUAL_PRECISION)
    results: list[RunResult] = []

    def at(rate: float) -> Plan:
        name = f"{plan.name}@{rate:.10g}"
        return replace(plan, name=name, sweep=plan.name, rate=rate)

    def try_rate(step: Plan) -> RunResult | None:
        """None if the sweep must end here."""
        try:
            stored = run(step, db, budgets)
        except TailgateError as error:
            if not results:
                raise
            ends = "ends" if isinstance(error, NothingMeasured) else "ends early"
            logger.warning(f"The sweep {ends} at {step.rate:g} a second: {error}")
            return None
        results.append(result := run_result(open_source(db, None, None, budgets), stored))
        logger.warning(result.line())
        return None if stored.distortion or stored.ending == "interrupted" else result

    # Every plan is checked before the first request is sent.
    for step in [at(rate) for rate in rates.rising]:
        if (result := try_rate(step)) is None:
            return results
        if result.verdict == "breach":
            break
    for _ in range(_NARROWINGS if rates.narrows else 0):
        if (between := _between(results)) is None or try_rate(at(between)) is None:
            break
    return results


def _between(results: list[RunResult]) -> float | None:
    failed = min((each.run.rate for each in results if not each.seems_to_hold), default=0)
    held = max((each.run.rate for each in results if each.run.rate < failed), default=0)
    middle = float(f"{(held + failed) / 2:.3g}")
    return middle if 0 < held < middle < failed else None
