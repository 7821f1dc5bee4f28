"""Chooses a file's reader, and words what goes wrong."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from tailgate_budgets.errors import TailgateError
from tailgate_collector.files import (
    console_file,
    frames,
    json_file,
    parquet_file,
    protobuf_file,
    table_file,
)
from tailgate_collector.files.chunks import CHUNK_SPANS, UnknownFormat
from tailgate_collector.files.formats import FORMATS
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.source import Damaged, Source, from_stream
from tailgate_collector.files.text import BadTable
from tailgate_collector.span_table import Decoded

_HEAD_BYTES = 512
_TEXT_HEAD_BYTES = 4 * 1024 * 1024  # within which a log must have its first span
_JSON_OPENING = re.compile(r"[\s\ufeff\x1e\[]*\{")
_BLANKS_AND_BOMS = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_FORMAT_NAMES = ", ".join(dict.fromkeys(known.name for known in FORMATS))
_WHAT_WE_READ = (
    f"Tailgate reads {_FORMAT_NAMES}, OTLP protobuf, JSON Lines, "
    "and CSV or Parquet with ids and times, plain, gzip or zstd"
)


class NotTraces(TailgateError):
    """The file is empty or holds something else, as opposed to damaged traces."""


def read(stream: BinaryIO, name: str, origin: Origin | None = None) -> Iterator[Decoded]:
    """The spans of a trace file, in chunks of at most 50,000. A trace may straddle chunks.

    A damaged file yields everything in it that is whole, and then raises `TailgateError`.
    `name` is for messages, and is the path if no `origin` is given.
    """
    source = from_stream(stream)
    head = source.peek(_HEAD_BYTES)
    if len(head) < _HEAD_BYTES and not head.strip(_BLANKS_AND_BOMS) and not source.fault:
        raise NotTraces(f"{name} is empty. {_WHAT_WE_READ}.")
    count, fault = 0, None
    try:
        for decoded in _read_any(source, head, origin or Origin(Path(name))):
            count += decoded.spans.height
            yield from _chunks(decoded)
    except Damaged as damage:
        fault = str(damage)
    except BadTable as bad:
        if not source.fault:
            raise TailgateError(f"{name}: {bad}. Spans imported from it: {count:,}.") from None
    except UnknownFormat as unknown:
        if not source.fault:
            what = str(unknown) or f"not a trace file. {_WHAT_WE_READ}"
            if all(word in head.lower() for word in (b"trace", b"name", b"value")):
                what += ". For a table of scores, use `tailgate import-scores`"
            raise NotTraces(f"{name} is {what}.") from None
    # Broken compression is the cause of whatever else then looks cut short.
    if fault := source.fault or fault:
        whole = f"Whole spans read: {count:,}" if count else f"No span was read. {_WHAT_WE_READ}"
        raise TailgateError(f"{name}: {fault}. {whole}; export or copy the file again.")


def _read_any(source: Source, head: bytes, origin: Origin) -> Iterator[Decoded]:
    read_json = partial(json_file.read, origin=origin)
    if head.startswith(parquet_file.MAGIC):
        return parquet_file.read(source, origin)
    if frames.matches(head):
        payloads = frames.payloads(source)
        first = next(payloads)
        sources = chain([first], payloads)
        return read_json(sources) if first.peek(1) == b"{" else protobuf_file.read(sources)
    if protobuf_file.matches(head):
        return protobuf_file.read([source])
    text = source.peek(_TEXT_HEAD_BYTES).decode(json.detect_encoding(head), "replace")
    if console_file.matches(text):
        return console_file.read(source, origin)
    if not _JSON_OPENING.match(text) and table_file.matches(text):
        return table_file.read_csv(source, origin)
    return read_json([source])


def _chunks(decoded: Decoded) -> Iterator[Decoded]:
    if decoded.spans.is_empty() and decoded.refused:
        yield decoded
    for index, spans in enumerate(decoded.spans.iter_slices(CHUNK_SPANS)):
        yield Decoded(spans, Counter() if index else decoded.refused)
