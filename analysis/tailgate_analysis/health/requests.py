"""Faults of instrumentation that show in requests."""

from collections.abc import Iterable

import polars as pl

from tailgate_analysis.health.collector import Problem
from tailgate_analysis.text import counted, listed, show_value

_FEW = 0.05  # of an action's requests
_MUCH_UNEXPLAINED = 0.3
_WORTH_EXPLAINING_MS = 20
_MOST_NAMED = 3
_ONE_CALL = ["llm", "prefill", "reasoning", "decode", "embed", "ann_search", "rerank", "cache"]

SUCCEEDED = (pl.col("status") == "ok") & ~pl.col("rejected")


def affected(requests: pl.DataFrame, fault: pl.Expr) -> str | None:
    """Such as "40 requests of 'chat'", for the actions in which the fault is more than rare."""
    found = (
        requests.group_by("action")
        .agg(faulty=fault.sum(), all=pl.len())
        .filter(pl.col("faulty") > _FEW * pl.col("all"))
        .sort(-pl.col("faulty").cast(pl.Int64), "action")
    )
    if found.is_empty():
        return None
    return f"{counted(int(found['faulty'].sum()), 'request')} of {some(found['action'])}"


def some(names: Iterable[str]) -> str:
    return listed(map(repr, names), _MOST_NAMED)


def first_bytes(requests: pl.DataFrame) -> Problem | None:
    if not (which := affected(requests, pl.col("ttft_is_first_byte"))):
        return None
    return Problem(
        f"The first token of {which} is only the first byte",
        "Their format is unknown or their first chunk is empty, so no first-token budget can "
        "pass. Call `tailgate.first_token()` when the first text leaves.",
    )


def unfinished(requests: pl.DataFrame) -> Problem | None:
    if not (which := affected(requests, pl.col("status") == "unfinished")):
        return None
    return Problem(
        f"No end came for {which}",
        "They are still running, or a time limit killed their process. See where they stopped: "
        "`tailgate sql \"FROM requests WHERE status = 'unfinished'\"`.",
    )


def shared_names(shared: dict[str, list[str]]) -> Problem | None:
    if not shared:
        return None
    action, services = next(iter(shared.items()))
    return Problem(
        f"The services {some(services)} share the action name {action!r}",
        "They are judged together, so a slow one can hide behind a busy one. Give the action "
        '`per = ["service"]` in the budgets file, or name them apart.',
    )


def detached_steps(requests: pl.DataFrame) -> Problem | None:
    """A script may well be one call, but in a service with other actions that is a lost parent."""
    is_one_call = pl.col("steps").list.eval(pl.element().is_in(_ONE_CALL)).list.all()
    marked = requests.with_columns(alone=is_one_call & (pl.col("steps").list.len() > 0))
    has_others = ~pl.col("alone").all().over("service")
    marked = marked.with_columns(pl.col("alone").all().over("action") & has_others)
    if not (which := affected(marked, pl.col("alone"))):
        return None
    return Problem(
        f"There is only a single call in {which}",
        "If they belong to another request, the context was lost on the way, usually in a thread. "
        "Pass it on: `pool.submit(tailgate.carry(work))`.",
    )


def unexplained_time(requests: pl.DataFrame) -> Problem | None:
    steps = requests.filter(SUCCEEDED).explode("steps", "step_critical", empty_as_null=False)
    critical_ms = pl.col("step_critical") / 1e6
    found = (
        steps.group_by("action")
        .agg(
            other=critical_ms.filter(pl.col("steps") == "other").sum(),
            whole=critical_ms.sum(),
            count=pl.struct("trace", "span").n_unique(),
        )
        .with_columns(share=pl.col("other") / pl.col("whole"), ms=pl.col("other") / pl.col("count"))
        .filter(pl.col("share") >= _MUCH_UNEXPLAINED, pl.col("ms") >= _WORTH_EXPLAINING_MS)
        .sort(-pl.col("other"), "action")
    )
    if found.is_empty():
        return None
    worst = found.row(0, named=True)
    also = f"; likewise {some(found['action'].slice(1))}" if len(found) > 1 else ""
    return Problem(
        f"{worst['share']:.0%} of the time of {worst['action']!r} is in the step 'other', "
        f"{show_value(worst['ms'])} a request{also}",
        'No span covers it. Mark the work with `@tailgate.step("name")`, or instrument its '
        "libraries: `opentelemetry-bootstrap -a install`.",
    )


def no_tokens(requests: pl.DataFrame) -> Problem | None:
    uncounted = SUCCEEDED & (pl.col("model_calls") > 0) & pl.col("output_tokens").is_null()
    if not (which := affected(requests, uncounted)):
        return None
    return Problem(
        f"The model calls in {which} have no token counts",
        "Without them a longer answer looks like a slower model. Ask a stream for its usage: "
        '`stream_options={"include_usage": True}`.',
    )


def no_service(requests: pl.DataFrame) -> Problem | None:
    if not (which := affected(requests, pl.col("service").str.starts_with("unknown_service"))):
        return None
    return Problem(f"There is no service name on {which}", "Set `OTEL_SERVICE_NAME=shop`.")


def no_release(requests: pl.DataFrame) -> Problem | None:
    if not (which := affected(requests, pl.col("release").is_null())):
        return None
    return Problem(
        f"There is no release label on {which}",
        "Without one, a regression cannot be tied to a release. Set "
        "`OTEL_RESOURCE_ATTRIBUTES=service.version=1.4.0`, or import with `--release 1.4.0`.",
    )
