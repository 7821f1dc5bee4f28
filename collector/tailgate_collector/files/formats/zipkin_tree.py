"""One trace's Zipkin records as a tree of whole spans, the same in whatever order they came.

Zipkin lets a client and its server share an id, a span come in fragments, and times be absent.
"""

from collections import defaultdict
from dataclasses import dataclass

from tailgate_collector.decode import values
from tailgate_collector.decode.rows import derived_id
from tailgate_collector.span_table import Kind

_RECEIVERS = (Kind.SERVER, Kind.CONSUMER)
_SENDERS = (Kind.CLIENT, Kind.PRODUCER)


@dataclass
class Span:
    id: int
    parent_id: int
    shared: bool
    kind: int
    name: str
    service: str
    address: str
    start_ns: int  # 0 if absent
    duration_ns: int | None
    tags: values.Attributes
    annotations: list[tuple[int, str]]


def assemble(records: list[Span]) -> list[Span]:
    by_id: dict[int, list[Span]] = defaultdict(list)
    for record in records:
        by_id[record.id].append(record)
    shares = {span_id: _Halves(by_id[span_id]) for span_id in sorted(by_id)}
    for halves in shares.values():
        for span in halves.spans:
            if span.shared and halves.sender:
                span.parent_id = halves.sender.id
            elif parent := shares.get(span.parent_id):
                span.parent_id = parent.nearest(span).id
    spans = [span for halves in shares.values() for span in halves.spans]
    _fill_times(spans)
    return spans


class _Halves:
    """The spans behind one id: at most one that keeps it, and one for each receiver."""

    def __init__(self, records: list[Span]) -> None:
        self.sender: Span | None = None
        self.spans: list[Span] = []
        self._receivers: dict[tuple[str, str], Span] = {}
        self._by_service: dict[str, Span] = {}
        if len(records) > 1:  # the fullest first, since the first of a span's fragments wins
            records.sort(key=lambda span: (not span.kind, -(span.duration_ns or 0), repr(span)))
        was_sent = any(record.kind in _SENDERS for record in records)
        for record in records:
            if record.kind not in _SENDERS and (
                record.shared or (was_sent and record.kind in _RECEIVERS)
            ):
                self._add_receiver(record)
            else:
                self._add_other(record)

    def nearest(self, child: Span) -> Span:
        """The half in the child's own process, else the receiver."""
        own = self._receivers.get((child.service, child.address))
        if own := own or self._by_service.get(child.service):
            return own
        if self.sender and child.service and child.service == self.sender.service:
            return self.sender
        return next(iter(self._receivers.values()), self.spans[0])

    def _add_receiver(self, record: Span) -> None:
        endpoint = record.service, record.address
        known = self._receivers.get(endpoint)
        if not known and not (record.kind and record.address):
            known = self._by_service.get(record.service)
        if known:
            _merge(known, record)
            return
        record.tags["zipkin.shared_id"] = f"{record.id:016x}"
        record.id, record.shared = derived_id(record.id, *endpoint), True
        self._receivers[endpoint] = record
        self._by_service.setdefault(record.service, record)
        self.spans.append(record)

    def _add_other(self, record: Span) -> None:
        is_senders = record.kind or (self.sender and self.sender.service == record.service)
        known = self.sender if is_senders else self._by_service.get(record.service, self.sender)
        if known:
            _merge(known, record)
        else:
            record.shared, self.sender = False, record
            self.spans.append(record)


def _merge(span: Span, fragment: Span) -> None:
    for field in ("parent_id", "name", "service", "start_ns", "duration_ns"):
        setattr(span, field, getattr(span, field) or getattr(fragment, field))
    span.tags = fragment.tags | span.tags
    span.annotations += fragment.annotations


def _fill_times(spans: list[Span]) -> None:
    """Stretches an untimed span over its annotations and children, unless it is a request."""
    by_id = {span.id: span for span in spans}
    children: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span)
    downwards = [span for span in spans if span.parent_id not in by_id]
    for span in downwards:
        downwards += children[span.id]
    for span in reversed(downwards):
        if span.parent_id in by_id and not (span.start_ns and span.duration_ns):
            _stretch(span, children[span.id])
    for span in downwards:
        if not span.start_ns and span.parent_id in by_id:
            span.start_ns = by_id[span.parent_id].start_ns


def _stretch(span: Span, children: list[Span]) -> None:
    moments = [time_ns for time_ns, _ in span.annotations if time_ns]
    for child in children:
        if child.start_ns and child.kind != Kind.CONSUMER:
            moments += child.start_ns, child.start_ns + (child.duration_ns or 0)
    span.start_ns = span.start_ns or min(moments, default=0)
    span.duration_ns = span.duration_ns or max([span.start_ns, *moments]) - span.start_ns
    span.tags["zipkin.times_inferred"] = True
