import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailgate_analysis import TailgateError
from tailgate_analysis.text import as_typed, parse_moment, show_range
from tests.support.otlp import as_json, otlp_spans

NOW = datetime(2026, 10, 25, 1, 30, tzinfo=UTC)


@pytest.fixture
def berlin(monkeypatch):
    monkeypatch.setenv("TAILGATE_TIMEZONE", " europe/berlin")


@pytest.mark.parametrize(
    ("typed", "hour"),
    [
        ("2026-07-01 14:00", 12),
        ("2026-01-01T14:00", 13),
        ("2026-07-01 14:00 UTC", 14),
        ("2026-07-01T14:00Z", 14),
    ],
)
def test_a_typed_time_is_local_unless_it_says_otherwise(berlin, typed, hour):
    assert parse_moment(typed, NOW).hour == hour


@pytest.mark.parametrize("typed", ["2026-10-25 02:30", "2026-03-29 02:30"])
def test_a_time_that_came_twice_or_never_is_refused(berlin, typed):
    with pytest.raises(TailgateError, match="add an offset"):
        parse_moment(typed, NOW)


def test_a_range_across_a_change_of_the_clocks_names_both_zones(berlin):
    assert show_range(NOW.replace(hour=0), NOW) == "2026-10-25 02:30 CEST to 02:30 CET"


@given(
    st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)),
    st.permutations(["UTC", "Asia/Kathmandu", "America/St_Johns", "Europe/London"]),
)
def test_a_link_means_the_same_under_any_setting(moment, zones):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILGATE_TIMEZONE", zones[0])
        typed = as_typed(moment)
        patch.setenv("TAILGATE_TIMEZONE", zones[1])
        assert parse_moment(typed, NOW) == moment


@pytest.mark.slow
def test_reports_are_local_and_json_is_not(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGATE_TIMEZONE", "UTC")  # so that the option's value is undone
    (tmp_path / "t.json").write_bytes(as_json(otlp_spans([5] * 30)))
    assert cli("import", "t.json").code == 0
    asked = "report", "--timezone", "Asia/Tokyo", "--since", "2020-01-01 09:00"
    assert "2020-01-01 09:00 to" in cli(*asked).out
    page = re.sub("<[^>]*>", "", cli(*asked, "--format", "html").out)
    assert ("JST" in page, "Time (Asia/Tokyo)" in page, "UTC" in page) == (True, True, False)
    text = json.dumps(json.loads(cli(*asked, "--format", "json").out))
    assert ("2020-01-01T00:00:00" in text, "JST" in text) == (True, False)
    assert "such as Europe/Berlin" in cli("report", "--timezone", "Berlin").err
