"""Settings: `init`'s arguments, then environment variables, then defaults."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tailgate import attributes as names
from tailgate._core.span import plain_value
from tailgate._core.state import MAX_ITEMS, MAX_TEXT
from tailgate._export.release import default_release
from tailgate._settings.log import warn_once

_SAMPLERS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}


@dataclass(frozen=True)
class Destination:
    url: str
    grpc: bool
    headers: Mapping[str, str]
    timeout_s: float
    gzip: bool
    certificate: str
    client_certificate: str
    client_key: str
    credential_provider: bool
    foreign_headers: tuple[str, ...]  # the names of those that are set for another back end

    @property
    def address(self) -> str:
        """Host and port: safe to log, where the URL may hold a password."""
        return urlsplit(self.url).netloc.rpartition("@")[2]


@dataclass(frozen=True)
class Batching:
    capacity: int
    batch_size: int
    delay_s: float


def variable(*keys: str) -> str:
    """The first of these environment variables that is not blank."""
    return next(filter(None, (os.environ.get(key, "").strip() for key in keys)), "")


def disabled() -> bool:
    return variable("TAILGATE_DISABLED", "OTEL_SDK_DISABLED").lower() in ("true", "1")


def resource_of(given: Mapping[str, str | None], extra: Mapping[str, object]) -> dict[str, Any]:
    resource: dict[str, Any] = _pairs(variable("OTEL_RESOURCE_ATTRIBUTES"))
    if service := variable("OTEL_SERVICE_NAME"):
        resource[names.SERVICE] = service
    if release := variable("TAILGATE_RELEASE"):
        resource[names.RELEASE] = release
    for key, value in (*extra.items(), *((key, str(text)) for key, text in given.items() if text)):
        if value is not None:
            resource[str(key)] = plain_value(value)
    return resource


def default_resource() -> dict[str, Any]:
    program = Path(sys.argv[0] if getattr(sys, "argv", None) else "")
    service = program.parent.name if program.stem == "__main__" else program.stem
    found = {
        names.SERVICE: service if service.strip("-c") else "python",
        names.RELEASE: default_release(),
        "telemetry.sdk.name": "tailgate",
        "telemetry.sdk.language": "python",
    }
    return {key: value for key, value in found.items() if value}


def destination_of(
    endpoint: str | None, protocol: str | None, headers: Mapping[str, str] | None
) -> Destination | None:
    """Where spans go, or None if nowhere."""
    endpoint = str(endpoint or "").strip() or variable("TAILGATE_ENDPOINT")
    if not endpoint and variable("OTEL_TRACES_EXPORTER").lower() == "none":
        return None
    # Settings meant for another back end, its API key above all, must not follow us elsewhere.
    shared = _otlp("ENDPOINT")
    foreign = bool(endpoint and shared and _host(endpoint) != _host(shared))

    def option(name: str) -> str:
        return "" if foreign else _otlp(name)

    protocol = str(protocol or option("PROTOCOL") or "http/protobuf").lower()
    if protocol not in ("grpc", "http", "http/protobuf"):
        warn_once(f"the protocol {protocol!r} is not supported; using http/protobuf")
    grpc = protocol == "grpc"
    try:
        url = _url(endpoint, grpc, option("INSECURE").lower())
    except ValueError:
        warn_once("nothing is exported: the endpoint is not a URL like http://127.0.0.1:4318")
        return None
    timeout = _number(
        "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", _number("OTEL_EXPORTER_OTLP_TIMEOUT", 10)
    )
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{'GRPC' if grpc else 'HTTP'}"
    providers = f"{prefix}_CREDENTIAL_PROVIDER", f"{prefix}_TRACES_CREDENTIAL_PROVIDER"
    return Destination(
        url=url,
        grpc=grpc,
        headers={
            str(key).lower(): str(value)
            for key, value in {**_pairs(option("HEADERS")), **(headers or {})}.items()
        },
        # The specification says milliseconds, and OpenTelemetry for Python reads seconds.
        timeout_s=timeout / 1e3 if timeout >= 100 else timeout,
        gzip=option("COMPRESSION").lower() == "gzip",
        certificate=option("CERTIFICATE"),
        client_certificate=option("CLIENT_CERTIFICATE"),
        client_key=option("CLIENT_KEY"),
        credential_provider=not foreign and bool(variable(*providers)),
        foreign_headers=tuple(map(str.lower, _pairs(_otlp("HEADERS")))) if foreign else (),
    )


def batching() -> Batching:
    capacity = max(1, int(_number("OTEL_BSP_MAX_QUEUE_SIZE", 32_768)))
    batch_size = max(1, int(_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1024)))
    delay_s = _number("OTEL_BSP_SCHEDULE_DELAY", 200) / 1e3
    return Batching(capacity, min(batch_size, capacity), delay_s)


def profiling() -> bool:
    return variable("TAILGATE_PROFILE").lower() in ("true", "1", "yes", "on")


def span_limits() -> tuple[int, int, int, int]:
    """The most attributes, events and links on a span, and characters in a text."""
    length = "ATTRIBUTE_VALUE_LENGTH_LIMIT"
    return (
        _limit(MAX_ITEMS, "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"),
        _limit(MAX_ITEMS, "OTEL_SPAN_EVENT_COUNT_LIMIT"),
        _limit(MAX_ITEMS, "OTEL_SPAN_LINK_COUNT_LIMIT"),
        _limit(MAX_TEXT, f"OTEL_SPAN_{length}", f"OTEL_{length}"),
    )


def _limit(default: int, *keys: str) -> int:
    text = variable(*keys) or str(default)
    if text.isdecimal() and len(text) < 20:
        return int(text)
    warn_once(f"{' or '.join(keys)} is {text}, which is not a count; using {default}")
    return default


def sampling(rate: float | None) -> tuple[float | None, bool]:
    """The share of traces to keep, if one is set, and whether a caller's decision wins."""
    sampler = variable("OTEL_TRACES_SAMPLER").lower()
    kind = sampler.removeprefix("parentbased_")
    if sampler and kind not in _SAMPLERS:
        warn_once(f"OTEL_TRACES_SAMPLER={sampler} is not supported; ignoring it")
    follow_parent = sampler not in _SAMPLERS
    given: Any = rate
    if given is None:
        given = _SAMPLERS.get(kind)
    if given is None and kind == "traceidratio":
        given = variable("OTEL_TRACES_SAMPLER_ARG") or 1
    try:
        if given is None or 0 <= (given := float(given)) <= 1:
            return given, follow_parent
    except (TypeError, ValueError):
        pass
    warn_once(f"the sample rate {given!r} is not between 0 and 1; keeping every trace")
    return 1.0, follow_parent


def _url(endpoint: str, grpc: bool, insecure: str) -> str:
    verbatim = "" if endpoint else variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    url = endpoint or _otlp("ENDPOINT") or f"http://127.0.0.1:{4317 if grpc else 4318}"
    if "://" not in url:
        secure = grpc and not endpoint and insecure != "true"  # as the specification has it
        url = f"{'https' if secure else 'http'}://{url}"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError(url)
    path = parts.path.rstrip("/")
    if grpc or verbatim or path.endswith("/v1/traces"):
        return url
    return parts._replace(path=f"{path}/v1/traces").geturl()


def _host(url: str) -> str:
    return url.rpartition("://")[2].partition("/")[0].lower()


def _otlp(name: str) -> str:
    return variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")


def _pairs(text: str) -> dict[str, str]:
    pairs = (item.partition("=") for item in text.split(","))
    return {unquote(key.strip()): unquote(value.strip()) for key, sign, value in pairs if sign}


def _number(key: str, default: float) -> float:
    try:
        if 0 < (number := float(variable(key) or default)) < 1e9:
            return number
    except ValueError:
        pass
    warn_once(f"{key}={variable(key)} is not a positive number; using {default:g}")
    return default
