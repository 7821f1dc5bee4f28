"""Who has been sending spans, and which of them make no request."""

from dataclasses import dataclass
from datetime import datetime

from tailgate_analysis.selection.source import Source

_MOST_STRAY_NAMES = 8


@dataclass(frozen=True)
class Sender:
    service: str
    spans: int = 0
    strays: int = 0  # spans that belong to no request
    arrived_at: datetime | None = None  # None if it sent none of the latest spans
    newest_span: datetime | None = None  # by its own clock
    imported: bool = False  # its last spans came from a file


@dataclass(frozen=True)
class Arrivals:
    """Of about the latest 500,000 spans to be stored, whatever the window and filters."""

    senders: list[Sender]  # the last to be heard from first
    strays: list[tuple[str, str, int]]  # the commonest: service, span name, spans

    @property
    def spans(self) -> int:
        return sum(sender.spans for sender in self.senders)

    @property
    def stray_spans(self) -> int:
        return sum(sender.strays for sender in self.senders)

    def heard_since(self, moment: datetime) -> list[Sender]:
        return [
            s for s in self.senders if s.arrived_at and s.arrived_at > moment and not s.imported
        ]


def arrivals(source: Source) -> Arrivals:
    recent = source.frame("""
        SELECT service, sum(counted.spans)::BIGINT, sum(strays)::BIGINT, max(arrived_at) AS last,
            max(newest), arg_max(imported, batch)
        FROM (
            SELECT service, batch, count(*) AS spans, count(*) - count(request_id) AS strays,
                max(started_at) AS newest
            FROM _recent_spans GROUP BY ALL
        ) AS counted JOIN _batches USING (batch)
        GROUP BY service ORDER BY last DESC, service
    """)
    senders = {row[0]: Sender(*row) for row in recent.rows()}
    for (service,) in source.frame("SELECT DISTINCT service FROM _resources ORDER BY 1").rows():
        senders.setdefault(service, Sender(service))
    has_strays = any(sender.strays for sender in senders.values())
    return Arrivals(list(senders.values()), _strays(source) if has_strays else [])


def _strays(source: Source) -> list[tuple[str, str, int]]:
    return source.frame(f"""
        SELECT service, name, count(*) AS spans FROM _recent_spans WHERE request_id IS NULL
        GROUP BY ALL ORDER BY spans DESC, service, name LIMIT {_MOST_STRAY_NAMES}
    """).rows()
