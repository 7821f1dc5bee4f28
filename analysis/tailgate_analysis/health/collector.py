"""Reads the collector's health, and says what to do about each problem."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tailgate_analysis.text import counted, show_value

_BEHIND_S = 10
_LITTLE_DISK = 1e9
# By words in the collector's reason.
_REFUSALS = {
    "set aside": "They are in the exports that could not be stored.",
    "expired": "They came after their trace's spans had been removed. If senders are this "
    "late, raise `spans` or `max_size` under `[retention]`.",
    "a trace may have": "A trace keeps no more. Start a new trace for each request or job.",
    "token": "Give each sender the server's `TAILGATE_INGEST_TOKEN` or `TAILGATE_TOKEN`: "
    '`OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20TOKEN"`.',
    "host name": "Start the server with `--allow-host NAME`, or for a page `--cors-origin URL`.",
    "size limit": "Send smaller exports, with `OTEL_BSP_MAX_EXPORT_BATCH_SIZE=128`.",
    "could not be read": "The sender was told why, and may have logged it. Check that it speaks "
    "OTLP: `OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf` to the HTTP port, or `grpc` to the other.",
    "": "The rest of their exports was stored. Mend the ids or times that the sender writes; "
    "its exporter is told of each refusal, and may have logged it.",
}


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str  # what stands between backticks is code
    is_urgent: bool = False  # it is happening now; the others are totals


def problems(health: Mapping[str, Any]) -> list[Problem]:
    """`health` is what `/healthz` gives. The urgent come first."""
    return [*_present(health), *_past(health)]


def refusal(reason: str, count: int) -> Problem:
    remedy = next(remedy for words, remedy in _REFUSALS.items() if words in reason)
    if reason.startswith("exports "):
        what = f"Refused {counted(count, 'export')} {reason.removeprefix('exports ')}"
        return Problem(what, remedy)
    return Problem(f"{counted(count, 'span')} refused: {reason}", remedy)


def lost_spans(spans: int) -> Problem:
    return Problem(
        f"{counted(spans, 'acknowledged span')} lost to a damaged journal or log",
        "Check the disk, and that nothing else writes beside the store. If you have a copy of "
        "them, `tailgate import` it; spans that are stored already are not doubled.",
    )


def dropped_by_senders(spans: int) -> Problem:
    return Problem(
        f"Applications dropped {counted(spans, 'span')} before sending them",
        "The SDK's buffer filled while this server was away or slow. Raise "
        "`OTEL_BSP_MAX_QUEUE_SIZE`, or lower `sample_rate`.",
    )


def show_bytes(size: float | None) -> str:
    if size is None:
        return "–"
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _present(health: Mapping[str, Any]) -> Iterator[Problem]:
    if health.get("status") == "behind":
        yield Problem(
            f"New spans are not shown: {health['problem']}",
            "Those that were acknowledged are safe in the lake's journal. Check the object store, "
            "and that the role `attribute`, the scheduler and a worker are running.",
            is_urgent=True,
        )
    elif (problem := health.get("problem")) and health.get("status") != "degraded":
        yield Problem(
            f"Senders are being turned away: {problem}",
            "Make room on the disk if it is full; the server's log has the cause. The server "
            "recovers unaided, and senders are asked to retry meanwhile.",
            is_urgent=True,
        )
    if (lag_s := health.get("lag_s") or 0) > _BEHIND_S:
        yield Problem(
            f"Storing is {show_value(lag_s * 1000)} behind",
            "Acknowledged spans are safe in the journal. If this lasts, stop heavy queries, "
            "give the server more CPU, or send fewer with `tailgate.init(sample_rate=0.1)`.",
            is_urgent=True,
        )
    if (free := health.get("disk_free_bytes")) is not None and free < _LITTLE_DISK:
        yield Problem(
            f"Only {show_bytes(free)} of disk is free",
            "Make room, or set `max_size` under `[retention]` in the budgets file below the "
            "store's size. A full disk turns senders away.",
            is_urgent=True,
        )


def _past(health: Mapping[str, Any]) -> Iterator[Problem]:
    if lost := health.get("lost"):
        yield lost_spans(lost)
    if set_aside := health.get("set_aside"):
        yield Problem(
            f"{counted(set_aside, 'export')} could not be stored",
            "Each is kept as a `.faulty` file in the `.journal` folder beside the store, and the "
            "log says why. To try one again, rename it to `.log` and restart."
            if "jobs" not in health
            else "Each is kept in the lake's folder `faulty`, and the log of the role `attribute` "
            "says why. `tailgate maintain` tries them again.",
        )
    for reason, spans in (health.get("refused_because") or {}).items():
        yield refusal(reason, spans)
    if dropped := health.get("dropped_by_senders"):
        yield dropped_by_senders(dropped)
    if incomplete := health.get("incomplete"):
        yield Problem(
            f"{counted(incomplete, 'recent trace')} without a parent span or a root",
            "Requests under way count too, so a few are normal. If there are many, check that "
            "every service sends here, and that all follow their caller's sampling decision.",
        )
