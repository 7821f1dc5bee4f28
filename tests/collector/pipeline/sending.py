"""A sender, and the collector's health."""

import httpx

from tests.support.otlp import as_protobuf


def send(server, spans):
    return httpx.post(
        f"{server.otlp_http_url}/v1/traces",
        content=as_protobuf(spans),
        headers={"Content-Type": "application/x-protobuf"},
        trust_env=False,
        timeout=60,
    )


def health(server):
    return httpx.get(f"{server.otlp_http_url}/healthz", trust_env=False, timeout=60).json()


def rows(store, query):
    return store.execute(query).rows()
