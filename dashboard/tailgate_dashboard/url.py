"""Where the user is. The URL holds all of it, so a pasted link shows the same thing."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlencode

from tailgate.durations import parse_ms
from tailgate_analysis import TailgateError
from tailgate_analysis.change import Finding
from tailgate_analysis.selection import Scope, Selection
from tailgate_analysis.text import as_typed
from tailgate_analysis.traces import Request
from tailgate_sql.text import joined_with_and

SHARED = ("last", "since", "until", "wider", "release", "environment", "run", "where", "live")

_MOST_OFFERED = 200_000
_offered: set[int] = set()


@dataclass(frozen=True)
class Url:
    page: str
    parameters: Mapping[str, str]

    def __getitem__(self, name: str) -> str | None:
        return self.parameters.get(name) or None

    def one_of(self, name: str, allowed: Mapping[str, object]) -> str:
        """The parameter, or the first of `allowed` if it is none of them."""
        value = self.parameters.get(name, "")
        return value if value in allowed else next(iter(allowed))

    def milliseconds(self, name: str) -> float | None:
        try:
            return parse_ms(self[name]) if self[name] else None
        except ValueError as error:
            raise TailgateError(str(error)) from None

    def percentile(self) -> float | None:
        try:
            return float(typed.removeprefix("p")) if (typed := self["percentile"]) else None
        except ValueError:
            raise TailgateError(f"{typed!r} is no percentile; give one such as 95") from None

    def selection(self) -> Selection:
        is_all = self["last"] == "all"
        last = None if is_all else self.milliseconds("last")
        return Selection(
            release=self["release"],
            environment=self["environment"],
            load_run=self["run"],
            since=self["since"] or ("all" if is_all else None),
            until=self["until"],
            last=timedelta(milliseconds=min(last, 1e13)) if last and not self["since"] else None,
            where=self["where"],
        )

    def to(self, page: str, **parameters: str | None) -> str:
        """A link to a page, with the same window and filters."""
        return _href(page, {name: self[name] for name in SHARED} | parameters)

    def to_request(self, action: str, request: Request) -> str:
        ids = {"trace": request["trace_id"], "span": request["span_id"]}
        return self.to("requests", action=action, **ids)

    def to_requests(self, where: str | None, **parameters: str | None) -> str:
        """A link to those of the selection's requests that meet a condition."""
        both = joined_with_and(self["where"], where) if self["where"] and where else None
        if where := both or where or self["where"]:
            if len(_offered) >= _MOST_OFFERED:
                _offered.clear()
            _offered.add(hash(where))
        return self.to("requests", where=where, **parameters)

    def to_interval(
        self, scope: Scope, action: str, since: datetime, until: datetime, where: str | None
    ) -> str:
        """To a chart's requests. Its first and last intervals may reach beyond the selection."""
        ends = max(since, scope.since or since), min(until, scope.until or until)
        return self.to_requests(where, action=action, **self.zoom(*ends))

    def zoom(self, since: datetime, until: datetime) -> dict[str, str | None]:
        """The parameters that select it. `wider` keeps a typed range to zoom out to."""
        wider = self["wider"] or f"{self['since'] or ''}..{self['until'] or ''}"
        return {"since": as_typed(since), "until": as_typed(until), "wider": wider}

    def zoomed_out(self) -> str:
        since, _, until = (self["wider"] or "").partition("..")
        return self.but(since=since, until=until, wider=None)

    def to_finding(self, finding: Finding) -> str:
        return self.to("regressions", finding=finding.id)

    def but(self, **changes: str | None) -> str:
        """A link to this very view, with some parameters changed or removed."""
        return _href(self.page, {**self.parameters, **changes})


def is_offered(where: str) -> bool:
    """Whether one of the dashboard's own links has had this condition."""
    return hash(where) in _offered


def _href(page: str, parameters: Mapping[str, str | None]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"./{page}?{query}" if query else f"./{page}"
