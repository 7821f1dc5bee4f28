"""Chooses the requests that a gate compares, and those that it holds to the budgets."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from tailgate_analysis.change.comparing import side
from tailgate_analysis.selection.scope import Selection, all_of, between, take_census
from tailgate_analysis.selection.source import Source
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.text.moments import show_moment
from tailgate_budgets import TailgateError
from tailgate_sql.text import literal, literals


@dataclass(frozen=True)
class Sides:
    baseline: Traffic
    candidate: Traffic
    judged: Traffic  # the candidate, within the window of the budgets


def choose(
    source: Source, selection: Selection, baseline: str | Source, candidate: str | None = None
) -> Sides:
    """`baseline` is a release, a range, or a store of its own. The window selects the candidate."""
    if candidate and selection.release:
        raise TailgateError("--candidate and --release both name the candidate; keep one")
    is_named = bool(candidate or selection.release or selection.load_run)
    has_window = bool(selection.since or selection.until)
    if candidate:
        after = side(source, selection, candidate)
    elif is_named or isinstance(baseline, Source):
        after = Traffic(source, selection)
    elif ".." in baseline:
        after = _following(source, selection, baseline)
    else:
        after = side(source, selection, "latest")
    before = _baseline(source, selection, baseline, after.scope.environment)
    if isinstance(baseline, Source):
        after = _without(after, _also_stored(before, source))
    else:
        had_requests = after.scope.requests
        after = _without(after, before.scope.condition)
        if had_requests and not after.scope.requests:
            raise TailgateError(
                f"every request of the candidate is in the baseline {baseline} too; "
                "name an earlier --baseline, or another --candidate"
            )
    is_chosen = is_named or has_window or isinstance(baseline, Source) or not selection.ends_now
    return Sides(before, after, after if is_chosen else _recent(after))


def _following(source: Source, selection: Selection, baseline: str) -> Traffic:
    end = side(source, selection, baseline).scope.until
    window = Traffic(source, replace(selection, since=selection.since or end))
    return _narrowed(window, between(end, None))


def _baseline(
    source: Source, selection: Selection, baseline: str | Source, environment: str | None
) -> Traffic:
    """Taken whole, and in the candidate's environment if it ran there."""
    whole = replace(selection, release=None, since=None, until=None)
    if isinstance(baseline, Source) and selection.load_run:
        whole = replace(whole, load_run="latest")  # the one that was saved
    for choice in (replace(whole, environment=selection.environment or environment), whole):
        if isinstance(baseline, Source):
            before = Traffic(baseline, replace(choice, since="all"))
        else:
            before = side(source, choice, baseline)
        if before.scope.requests:
            return before
    raise TailgateError(f"the baseline has no requests. {' '.join(before.scope.notes)}")


def _also_stored(saved: Traffic, source: Source) -> str:
    """SQL for the stretches of `source` that a saved baseline was made from."""
    stretches = saved.source.frame(f"""
        SELECT action, service, release, min(started_at), max(started_at),
            arg_max(trace_id, started_at)
        FROM requests WHERE {saved.scope.condition} GROUP BY ALL
    """).rows()
    ends = literals(last for *_, last, _ in stretches)
    stored = source.frame(f"SELECT release, trace_id FROM requests WHERE started_at IN ({ends})")
    known = set(stored.rows())
    shared = (
        f"(action = {literal(action)} AND service = {literal(service)} "
        f"AND release IS NOT DISTINCT FROM {literal(release)} "
        f"AND started_at BETWEEN {literal(first)} AND {literal(last)})"
        for action, service, release, first, last, trace_id in stretches
        if (release, trace_id) in known
    )
    return " OR ".join(shared) or "false"


def _without(traffic: Traffic, condition: str) -> Traffic:
    return _narrowed(traffic, f"({condition}) IS NOT TRUE")


def _narrowed(traffic: Traffic, condition: str) -> Traffic:
    """Not through `where`, which would change what `latest` means."""
    scope = replace(traffic.scope, filters=all_of(traffic.scope.filters, condition))
    narrowed = Traffic(traffic.source, traffic.selection)
    narrowed.scope = replace(scope, census=take_census(traffic.source, scope.condition))
    return narrowed


def _recent(candidate: Traffic) -> Traffic:
    now = datetime.now(UTC)
    length = min(candidate.declarations.window_ms, now.timestamp() * 1000)
    since = now - timedelta(milliseconds=length)
    extent = candidate.scope.extent
    if extent is None or since <= extent[0] <= extent[1] < now:
        return candidate
    recent = _narrowed(candidate, "true")
    scope = replace(recent.scope, since=since, until=now)
    scope = replace(scope, census=take_census(recent.source, scope.condition))
    if not scope.requests:
        note = (
            f"The candidate's newest request began {show_moment(extent[1])}, outside the window "
            "that ends now, so it can fail but not pass; name it with --candidate or --release."
        )
        scope = replace(scope, caveats=(*scope.caveats, note), staleness=None)
    recent.scope = scope
    return recent
