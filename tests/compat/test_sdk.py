"""The SDK and the pytest fixture. Programs run apart, since the SDK's settings are global."""

import json
import sys

import pytest

import tailgate
import tailgate.attributes
import tailgate.testing
from tailgate.durations import format_ms, parse_ms
from tests.compat.harness import ANY, assert_as_released, execute

MEASURED = ("first_token_ms", "first_output_ms", "last_token_ms", "time_per_token_ms")
MEASURED += ("longest_gap_ms", "sent_ms", "answer_ms", "time_to_first_chunk", "server.port")


@pytest.mark.parametrize("module", [tailgate, tailgate.testing], ids=lambda module: module.__name__)
def test_public_names(module):
    names = {name: callable(getattr(module, name)) for name in module.__all__}
    assert_as_released("sdk", module.__name__, names)


def test_attribute_names():
    constants = {name: value for name, value in vars(tailgate.attributes).items() if name.isupper()}
    assert_as_released("sdk", "tailgate.attributes", constants)


def test_durations():
    typed = ["1.2s", "1200 MS", "1h30m", "250us", "2 days"]
    assert [parse_ms(text=text) for text in typed] == [1200, 1200, 5_400_000, 0.25, 172_800_000]
    assert [format_ms(ms=ms) for ms in (54.76, 1180, 180_000)] == ["54.8 ms", "1.18 s", "3 min"]
    with pytest.raises(ValueError, match="unit"):
        parse_ms("1200")


def test_spans(frozen):
    done = execute(frozen, sys.executable, "sdk_user.py", OTEL_TRACES_EXPORTER="none")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    for spans in results.values():
        for span in spans:
            span.update({key: ANY for key in span if key.endswith(MEASURED)})
    assert_as_released("sdk", "spans", results)


def test_pytest_fixture(frozen):
    (frozen / "pytest.ini").write_text("[pytest]\n")
    done = execute(frozen, sys.executable, "-m", "pytest", "fixture_user.py")
    assert done.returncode == 0, done.stdout
    assert "6 passed" in done.stdout
