"""Chooses the requests that a gate compares, and those that it holds to the budgets."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from tailgate_analysis.change import side
from tailgate_analysis.selection import Selection, Source, Traffic
from tailgate_analysis.text import show_moment
from tailgate_budgets import TailgateError
from tailgate_sql.read import (
    Condition,
    Filter,
    Reader,
    all_of,
    any_of,
    equal,
    one_of,
    unless,
    within,
)


@dataclass(frozen=True)
class Sides:
    baseline: Traffic
    candidate: Traffic
    judged: Traffic  # the candidate, within the window of the budgets


def choose_sides(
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
        after = _narrowed(after, unless(_also_stored(before, source.reader)))
    else:
        had_requests = after.scope.requests
        after = _narrowed(after, unless(before.scope.filter.condition))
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
    return _narrowed(window, Filter(since=end).condition)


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


def _also_stored(saved: Traffic, reader: Reader) -> Condition:
    """The stretches of this store that a saved baseline was made from."""
    stretches = saved.reader.last_traces(saved.scope.filter)
    at_their_ends = Filter().where(one_of("started_at", stretches["last"]))
    stored = set(reader.requests(at_their_ends, "release", "trace_id").rows())
    shared = (
        all_of(equal(action=action, service=service, release=release), within("started_at", *ends))
        for action, service, release, *ends, trace_id in stretches.rows()
        if (release, trace_id) in stored
    )
    return any_of(*shared)


def _narrowed(traffic: Traffic, condition: Condition) -> Traffic:
    """Not through `where`, which would change what `latest` means."""
    scope = traffic.scope.changed_to(traffic.scope.filter.where(condition), traffic.reader)
    return Traffic(traffic.source, traffic.selection, scope)


def _recent(candidate: Traffic) -> Traffic:
    now = datetime.now(UTC)
    length = min(candidate.declarations.window_ms, now.timestamp() * 1000)
    since = now - timedelta(milliseconds=length)
    extent = candidate.scope.extent
    if extent is None or since <= extent[0] <= extent[1] < now:
        return candidate
    scope = candidate.scope.changed_to(candidate.scope.filter.between(since, now), candidate.reader)
    if not scope.requests:
        note = (
            f"The candidate's newest request began {show_moment(extent[1])}, outside the window "
            "that ends now, so it can fail but not pass; name it with --candidate or --release."
        )
        scope = replace(scope, caveats=(*scope.caveats, note), staleness=None)
    return Traffic(candidate.source, candidate.selection, scope)
