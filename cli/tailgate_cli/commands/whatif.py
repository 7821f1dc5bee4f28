import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import Format, Output, Reading, panel_option
from tailgate_cli.output.terminal import warn

_lever = partial(panel_option, "Levers")


Several = list[str] | None


@dataclass(frozen=True)
class Levers:
    scale: Annotated[Several, _lever("A step takes this times as long.", "STEP=0.5")] = None
    remove: Annotated[Several, _lever("A step is left out.", "STEP")] = None
    parallel: Annotated[
        Several, _lever("Two steps, or the calls of one, start together.", "STEP,STEP")
    ] = None
    shorten_output: Annotated[str | None, _lever("Answers shrink to this share.", "0.5")] = None
    max_tokens: Annotated[str | None, _lever("Answers stop at this many tokens.", "N")] = None
    no_reasoning: Annotated[bool, _lever("Models answer at once.", None, "--no-reasoning")] = False
    cache_hit_rate: Annotated[str | None, _lever("This share of requests hit.", "80%")] = None
    prefix_hit_rate: Annotated[
        str | None, _lever("This share of prompt tokens is cached.", "80%")
    ] = None
    stream: Annotated[bool, _lever("Users see tokens as they come.", None, "--stream")] = False
    no_cold_starts: Annotated[bool, _lever("All is warm.", None, "--no-cold-starts")] = False
    slots: Annotated[Several, _lever("A queue has N slots, or +N more.", "QUEUE=N")] = None
    load: Annotated[str | None, _lever("Requests arrive this times as fast.", "1.5")] = None


def whatif(
    reading: Reading,
    given: Levers,
    hedge: Annotated[
        str | None,
        _lever("A slow call is sent twice. With no delay, recommend one.", "STEP=300ms"),
    ] = None,
    prices: Annotated[
        Path | None, Option(help="For a hedge's cost.", metavar="FILE", show_default="prices.toml")
    ] = None,
    metric: Annotated[
        Literal["duration", "ttft"] | None,
        Option(help="What to predict.", show_default="duration; with --stream, ttft"),
    ] = None,
    percentile: Annotated[
        float | None, Option(help="Such as 99.", metavar="P", show_default="the budget's, or 95")
    ] = None,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Predict an action's percentile after a change. With no lever, rank the levers."""
    from tailgate_analysis.change import as_it_runs
    from tailgate_analysis.hedging import Hedgeable, hedging_row, typed_hedge, weigh
    from tailgate_analysis.whatif import Study, from_options, rank
    from tailgate_budgets.prices import load_prices
    from tailgate_cli.output.document import Block, Heading, show, show_json
    from tailgate_cli.output.hedging import hedging_blocks
    from tailgate_cli.output.predictions import prediction_blocks, ranking_blocks
    from tailgate_cli.output.verdicts import window_fields

    levers = from_options(**vars(given))
    if hedge is not None and levers:
        raise TailgateError(
            f"--hedge does not combine with {levers[0].option}; ask about each alone"
        )
    traffic = reading.traffic()
    study = Study(traffic, traffic.only_action())
    current, narrowed = as_it_runs(traffic, study.action)
    if narrowed:
        warn(
            f"{study.action} changed within this window, so this mixes old and new requests. For "
            f"how it runs now, add: {shlex.join(current.as_options())}"
        )
    blocks: list[Block] = [traffic.scope.describe(), Heading(study.action)]
    if hedge is not None:
        step, delay_ms = typed_hedge(hedge, study.replay.steps)
        budget = study.budget(metric or "duration", percentile)
        priced = load_prices(prices, beside=reading.budgets)
        found = weigh(Hedgeable(study.replay), step, budget, delay_ms, priced)
        row, blocks = hedging_row(found), blocks + hedging_blocks(found)
    elif levers:
        prediction = study.predict(levers, metric, percentile)
        row, blocks = prediction.as_row(), blocks + prediction_blocks(prediction)
    else:
        ranking = rank(study, metric, percentile)
        row, blocks = ranking.as_row(), blocks + ranking_blocks(ranking)
    warn(*traffic.notes)
    if format == "json":
        show_json(window_fields(traffic) | row, output)
    else:
        show([*blocks, study.basis], format, output)
