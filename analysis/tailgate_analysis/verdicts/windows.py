"""The next step after `unclear`, where the store has more traffic than the window."""

from dataclasses import dataclass, replace
from datetime import timedelta

from tailgate.durations import parse_ms
from tailgate_analysis.selection import Selection, Traffic
from tailgate_analysis.text import counted, listed
from tailgate_analysis.verdicts.judging import Status
from tailgate_analysis.verdicts.statuses import statuses_of

_WINDOWS = ("15m", "1h", "6h", "24h", "7d", "30d", "all")


@dataclass(frozen=True)
class LongerWindow:
    name: str  # as `--since` takes it
    status: Status  # of the first budget that it settles
    releases: tuple[str, ...]  # those that only it holds

    @property
    def label(self) -> str:
        return "all data" if self.name == "all" else f"the last {self.name}"

    @property
    def summary(self) -> str:
        budget, count = self.status.budget, counted(self.status.requests, "request")
        mixed = f", which include earlier releases ({listed(self.releases, 3)})"
        return (
            f"Over {self.label}, {budget.action} {budget.label} is settled: "
            f"{self.status.verdict} on {count}{mixed if self.releases else ''}."
        )


def longer_window(traffic: Traffic, action: str, *, from_now: bool) -> LongerWindow | None:
    """It ends now, or else at the newest request.

    Only the first that has enough requests is judged: trying each would find a lucky one.
    """
    selection = traffic.selection
    if traffic.scope.since is None or selection.until or selection.load_run:
        return None
    wanting = {
        status.budget: status.more_requests / status.requests
        for status in statuses_of(traffic, action)
        if status.verdict == "unclear" and status.more_requests
        if status.budget.step is None and not status.budget.peers
    }
    if not wanting:
        return None
    name, longer = None, traffic
    for each in _WINDOWS:
        wider = Traffic(traffic.source, _reaching(selection, each, from_now))
        if wider.count(action) > longer.count(action):
            name, longer = each, wider
        if longer.count(action) >= traffic.count(action) * (1 + min(wanting.values())):
            break
    if name is None:
        return None
    known = traffic.scope.releases(action)
    earlier = tuple(each for each in longer.scope.releases(action) if each not in known)
    settled = (
        LongerWindow(name, status, earlier)
        for status in statuses_of(longer, action)
        if status.budget in wanting and status.verdict in ("ok", "breach")
    )
    return next(settled, None)


def _reaching(selection: Selection, name: str, from_now: bool) -> Selection:
    if from_now or name == "all":
        return replace(selection, since=name, last=None)
    return replace(selection, since=None, last=timedelta(milliseconds=parse_ms(name)))
