"""Simulated OTLP requests, made so cheaply that the sender leaves the cores to the server.

Each is 51 traces of ten spans with six attributes. A pool of bodies is encoded once; ids and
times are then overwritten in place for every request.
"""

import os
import time
from random import Random

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TRACES = 51
# name, parent, and the share of the request at which it starts and ends; two run side by side
SHAPE = [
    ("chat", None, 0, 1),
    ("auth", 0, 0.001, 0.01),
    ("cache", 0, 0.011, 0.015),
    ("embed", 0, 0.016, 0.04),
    ("ann_search", 0, 0.041, 0.1),
    ("SELECT passages", 4, 0.05, 0.09),
    ("keyword_search", 0, 0.042, 0.08),
    ("prefill", 0, 0.11, 0.25),
    ("decode", 0, 0.251, 0.97),
    ("post_processing", 0, 0.971, 0.999),
]
SPANS = TRACES * len(SHAPE)


def _attributes(name, user, rng):
    tokens = {"prefill": "gen_ai.usage.input_tokens", "decode": "gen_ai.usage.output_tokens"}
    return {
        "http.route": "/chat",
        "user.id": user,
        "tier": rng.choice(["free", "pro", "enterprise"]),
        "cache.hit": rng.random() < 0.3,
        "score": round(rng.random(), 3),
        tokens.get(name, "items"): rng.randrange(2000),
    }


class Template:
    def __init__(self, seed, late=0):
        """The roots of `late` traces are in a second request, which begins at `self.cut`."""
        rng, request = Random(seed), ExportTraceServiceRequest()
        block = request.resource_spans.add()
        for key, value in {"service.name": "rag", "service.version": "v1"}.items():
            block.resource.attributes.add(key=key).value.string_value = value
        block.resource.attributes.add(key="tailgate.simulated").value.bool_value = True
        spans = block.scope_spans.add().spans
        (rest := ExportTraceServiceRequest()).CopyFrom(request)
        ids, moments = [], []
        for number in range(TRACES):
            trace, own = rng.randbytes(16), [rng.randbytes(8) for _ in SHAPE]
            ids += [trace[:8], trace[8:], *own]
            began, length = rng.randrange(10**6), 7e8 * rng.lognormvariate(0, 0.3)
            user = f"user-{rng.randrange(10_000)}"
            for (name, parent, start, end), span_id in zip(SHAPE, own, strict=True):
                times = [2**60 + began + int(length * share) for share in (start, end)]
                times[1] -= rng.randrange(int(length * (end - start) / 50))
                moments += times
                is_late = parent is None and number < late
                into = rest.resource_spans[0].scope_spans[0].spans if is_late else spans
                span = into.add(trace_id=trace, span_id=span_id, name=name, kind=1)
                span.parent_span_id = b"" if parent is None else own[parent]
                span.start_time_unix_nano, span.end_time_unix_nano = times
                for key, value in _attributes(name, user, rng).items():
                    kind = {str: "string", bool: "bool", int: "int", float: "double"}[type(value)]
                    setattr(span.attributes.add(key=key).value, f"{kind}_value", value)
        self.cut = len(encoded := request.SerializeToString())
        encoded += rest.SerializeToString() if late else b""
        self._body = np.frombuffer(bytearray(encoded), np.uint8)
        self._which_id, self._id_bytes = _places(encoded, ids)
        which, self._time_bytes = _places(encoded, [t.to_bytes(8, "little") for t in moments])
        self._offsets = np.array(moments)[which] - 2**60

    def body(self):
        """With new ids, and beginning a few seconds ago."""
        ids = np.frombuffer(os.urandom(8 * (self._which_id.max() + 1)), np.uint64)
        body = self._body.copy()
        body[self._id_bytes] = ids[self._which_id].view(np.uint8)
        body[self._time_bytes] = (self._offsets + time.time_ns() - 3 * 10**9).view(np.uint8)
        return body.tobytes()


def _places(encoded, words):
    """For every occurrence of each eight-byte word: which word it is, and its bytes' positions."""
    windows = np.ndarray(len(encoded) - 7, np.uint64, encoded, strides=1)
    wanted = np.frombuffer(b"".join(words), np.uint64)
    order = wanted.argsort()
    at = np.flatnonzero(np.isin(windows, wanted))
    return order[np.searchsorted(wanted[order], windows[at])], (at[:, None] + np.arange(8)).ravel()
