import math

import pytest

import tailgate
from tailgate import attributes as names

FILE = '[Actions.chat]\nP50 = "1s"\np99 = "5 s"\np99.9 = "9s"\nttft = "1ms"\n'


def left(**budgets):
    with tailgate.action("chat", **budgets):
        return tailgate.remaining()


@pytest.fixture
def use(tmp_path, spans, clock):
    def write(data):
        (tmp_path / "b.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
        tailgate.init(enabled=False, budgets=tmp_path / "b.toml")

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_remaining_reads_the_file_as_people_save_it(use, spans, encoding):
    use(FILE.replace("\n", "\r\n").encode(encoding))
    assert left() == 5
    assert names.BUDGET not in spans.one("chat").attributes


def test_the_file_wins_percentile_by_percentile(use):
    use(FILE)
    assert left(p99="2s") == 5
    assert left(p95="2s") == 2


@pytest.mark.parametrize(
    "data",
    [
        b"\xff\x00\xfe",
        "[actions",
        "[actions.chat]\np95 = 12",
        "a" + ".a" * 9999 + "=1",
        "#" * 2**21,
    ],
    ids=["binary", "broken", "no unit", "deep", "large"],
)
def test_a_bad_file_is_logged_and_leaves_the_budgets_in_code(use, caplog, data):
    use(data)
    assert (left(p95="2s"), left()) == (2, math.inf)
    assert len(caplog.records) == 1


def test_the_file_is_found_in_the_directory_or_by_a_variable(program, tmp_path):
    (tmp_path / "budgets.toml").write_text('actions.chat.p95 = "1h"')
    (tmp_path / "other.toml").write_text('actions.chat.p95 = "2h"')
    source = f"""
        os.chdir({str(tmp_path)!r})
        with tailgate.action("chat"):
            print(round(tailgate.remaining() / 3600))
    """
    assert program(source).stdout == "1\n"
    assert program(source, TAILGATE_BUDGETS="other.toml").stdout == "2\n"
