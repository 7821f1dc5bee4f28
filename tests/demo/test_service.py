import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tailgate_demo import scenario
from tailgate_demo.history import simulate
from tests.sdk.sink import Sink

SERVICE = [sys.executable, "-m", "tailgate_demo.service", "--endpoint"]


def wait_for(sink, names):
    deadline = time.monotonic() + 60
    while not names <= {span.name for span in list(sink.spans)}:
        assert time.monotonic() < deadline, f"no {names} arrived"
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_the_service_sends_spans_like_the_historys_and_only_where_it_is_told(stop):
    with Sink() as sink, Sink() as users_own:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": users_own.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key=private",
            "OTEL_SDK_DISABLED": "true",
        }
        with subprocess.Popen(
            [*SERVICE, sink.url], env={**os.environ, **settings}, stderr=subprocess.PIPE
        ) as service:
            try:
                wait_for(sink, set(scenario.REQUESTS_PER_S))
            finally:
                service.send_signal(stop)
            assert (service.communicate(timeout=30)[1], service.returncode) == (b"", 0)
    assert users_own.requests == []
    assert not any("x-key" in headers for _, headers in sink.requests)
    newest = scenario.resource(scenario.RELEASES[-1], "us-east-1")
    assert all(newest.items() <= span.resource.items() for span in sink.spans)
    history = simulate(time.time_ns()).select("name", "attributes").unique()
    known = {(name, key) for name, text in history.iter_rows() for key in json.loads(text)}
    sent = {(span.name, key) for span in sink.spans for key in span.attributes}
    # The history has no event loop, and stopping the service cancels whatever it was doing.
    new = {key for _, key in sent - known if not key.startswith("tailgate.loop.")}
    assert new <= {"tailgate.cancelled"}


@pytest.mark.slow
def test_the_service_ends_when_its_parent_dies():
    launch = (
        "import subprocess, sys; print(subprocess.Popen(sys.argv[1:]).pid, flush=True); input()"
    )
    with Sink() as sink:
        command = [sys.executable, "-c", launch, *SERVICE, sink.url]
        parent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        service = int(parent.stdout.readline())
        try:
            wait_for(sink, {"autocomplete"})
            parent.kill()
            parent.communicate(timeout=30)  # the pipe closes once the service has gone too
        except BaseException:
            parent.kill()
            os.kill(service, signal.SIGKILL)
            raise
