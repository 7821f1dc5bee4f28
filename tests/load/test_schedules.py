import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tailgate_budgets import TailgateError
from tailgate_load.inputs.arrivals import read_arrivals
from tailgate_load.inputs.bodies import read_bodies
from tailgate_load.plan import Plan
from tailgate_load.schedule import measured_times, warm_up_times


@given(st.floats(0.1, 200), st.floats(0.1, 5), st.sampled_from(["poisson", "constant"]))
def test_a_schedule_has_the_rate_that_was_asked_for(rate, seconds, arrivals):
    plan = Plan(target="", rate=rate, duration_s=seconds, arrivals=arrivals)
    *times, end = measured_times(plan)
    early = warm_up_times(plan)
    assert len(times) == max(round(rate * seconds), 1) and end == seconds
    assert sorted(early + times) == early + times and all(at < 0 for at in early)


def test_poisson_gaps_are_exponential_and_the_seed_decides_them():
    def gaps(seed):
        return np.diff(list(measured_times(Plan(target="", rate=50, requests=5000, seed=seed))))

    assert stats.kstest(gaps(0), stats.expon(scale=1 / 50).cdf).pvalue > 0.01
    assert (gaps(0) == gaps(0)).all() and (gaps(0) != gaps(1)).all()


def test_a_replay_keeps_its_shape_at_a_speed_or_a_rate():
    assert list(measured_times(Plan(target="", arrivals=[5, 6, 9], speed=2))) == [0, 0.5, 2]
    assert list(measured_times(Plan(target="", arrivals=[5, 6, 9], rate=2))) == [0, 0.25, 1]


@pytest.mark.parametrize(
    "content",
    [
        b"TIMESTAMP,Tokens\n2023-11-16 18:17:03.7500000,1\n2023-11-16 18:17:05.2500000,2\n",
        b"Export\r\n\r\nid;Start time\r\n1;2023-11-16T19:17:05.25+01:00\r\n"
        b";\r\n2;2023/11/16 18:17:03.75",
        "offset (ms)\n100\n1600\n".encode("utf-16"),
        b"\xef\xbb\xbf# seconds\n10\n11.5\n",
        "timestamp;note\n10;café\n11.5;thé\n".encode("cp1252"),
        b"1700000000000\n1700000001500\n",
        b"timestamp_days\n46053.5\n46053.500017361111\n",
        b"seconds\n46053.5\n46055\n",
    ],
)
def test_arrivals_as_people_save_them(content, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    assert read_arrivals(tmp_path / "a.csv") == pytest.approx([0, 1.5])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("time\n1\n1,5\n", "line 3: '1,5' is no time"),
        ("time,n\n01/02/2024 10:00:00,1\n", "line 2"),
        ("time\n1\n#N/A\n2\n", "line 3"),
        ("0,5\n1,5\n", "no column of times"),
        ("time\n3\n3\n", "two different times"),
        ("timestamp\n46053.58681\n46053.58701\n", "spreadsheet's count of days"),
        ("46053\n46054.25\n", "spreadsheet's count of days"),
        ("time\n0.58681\n0.59701\n", "spreadsheet's count of days"),
    ],
)
def test_arrivals_that_are_ambiguous_are_refused(content, words, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(TailgateError, match=words):
        read_arrivals(tmp_path / "a.csv")


@pytest.mark.parametrize("text", ['{"a": "é"}\r\n\r\n{"a": 2}', '[{"a": "é"},\n {"a": 2}]\n'])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bodies_as_people_save_them(text, encoding, tmp_path):
    (tmp_path / "b.jsonl").write_bytes(text.encode(encoding))
    assert read_bodies(tmp_path / "b.jsonl") == [{"a": "é"}, {"a": 2}]
