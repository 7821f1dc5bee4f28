"""Who has been sending spans, and which of them make no request."""

from dataclasses import dataclass
from datetime import datetime

from tailgate_analysis.selection import Source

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
class Senders:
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


def senders_of(source: Source) -> Senders:
    reader = source.reader
    senders = {row["service"]: Sender(**row) for row in reader.recent_senders().rows(named=True)}
    for service in reader.services():
        senders.setdefault(service, Sender(service))
    has_strays = any(sender.strays for sender in senders.values())
    strays = reader.recent_strays(_MOST_STRAY_NAMES).rows() if has_strays else []
    return Senders(list(senders.values()), strays)
