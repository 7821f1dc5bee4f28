import pytest

from tailgate.durations import format_ms, parse_ms


@pytest.mark.parametrize(
    ("typed", "ms"),
    [
        ("1.2s", 1200),
        ("1200 ms", 1200),
        ("1200MS", 1200),
        ("1_200\u00a0ms", 1200),
        (" .5 Seconds ", 500),
        ("250µs", 0.25),
        ("1h30m", 5_400_000),
        ("2 days", 172_800_000),
    ],
)
def test_durations_are_read_as_typed(typed, ms):
    assert parse_ms(typed) == ms


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (1200, "no unit"),
        ("−1s", "negative"),
        ("1,200ms", "ambiguous"),
        ("1 200 ms", "not a duration"),
        ("1.2.3s", "not a duration"),
        ("1m30", "not a duration"),
        ("", "not a duration"),
        ("3 months", "unknown unit"),
        ("1" * 100 + "s", "too long"),
    ],
)
def test_anything_doubtful_is_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        parse_ms(typed)


@pytest.mark.parametrize(
    ("ms", "text"),
    [(54.83, "54.8 ms"), (999.6, "1 s"), (-1184, "-1.18 s"), (0, "0 ms"), (86_400_000, "24 h")],
)
def test_durations_are_shown_to_three_figures(ms, text):
    assert format_ms(ms) == text
