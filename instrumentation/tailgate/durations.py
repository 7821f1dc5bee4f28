"""Durations as people type them: `1.2s`, `1200 ms`, `1h30m`."""

import math
import re

_UNITS = {
    1e-6: "ns nanosecond nanoseconds",
    1e-3: "us µs μs microsecond microseconds",
    1.0: "ms msec msecs millis millisecond milliseconds",
    1e3: "s sec secs second seconds",
    6e4: "m min mins minute minutes",
    3.6e6: "h hr hrs hour hours",
    8.64e7: "d day days",
    6.048e8: "w week weeks",
}
_MS_PER_UNIT = {name: ms for ms, names in _UNITS.items() for name in names.split()}
_PART = r"(\d+(?:_\d+)*\.?\d*|\.\d+)\s*([^\W\d_]+)\s*"
_MAX_LENGTH = 64


def parse_ms(text: object) -> float:
    """Return the milliseconds in `text`, or raise ValueError with what to write instead."""
    typed = str(text).strip()
    if len(typed) > _MAX_LENGTH:
        raise ValueError(f'{typed[:20]!r}... is too long for a duration; write one like "1.2s"')
    if typed.startswith(("-", "−")):
        raise ValueError(f'{typed!r} is negative; write a positive duration, like "{typed[1:]}"')
    if re.fullmatch(r"[\d._]+", typed):
        raise ValueError(f'{typed} has no unit; write "{typed}ms" or "{typed}s"')
    if re.search(r"\d,\d", typed):
        point, plain = typed.replace(",", "."), typed.replace(",", "")
        raise ValueError(f'the comma in {typed!r} is ambiguous; write "{point}" or "{plain}"')
    parts = re.findall(_PART, typed.lower())
    if not parts or re.sub(_PART, "", typed.lower()):
        raise ValueError(f'{typed!r} is not a duration; write one like "250ms" or "1.2s"')
    for _, unit in parts:
        if unit not in _MS_PER_UNIT:
            raise ValueError(f"{typed!r} has the unknown unit {unit!r}; use ms, s, m, h or d")
    return round(math.fsum(float(number) * _MS_PER_UNIT[unit] for number, unit in parts), 6)


def format_ms(ms: float) -> str:
    """Round to three significant figures, in the unit that reads best: `1.18 s`, `54.8 ms`."""
    size = abs(ms)
    for per_unit, unit, least in ((8.64e7, "d", 2), (3.6e6, "h", 2), (6e4, "min", 2)):
        if size >= per_unit * least:
            return f"{_three_figures(ms / per_unit)} {unit}"
    if size >= 999.5:
        return f"{_three_figures(ms / 1000)} s"
    return f"{_three_figures(ms)} ms"


def _three_figures(value: float) -> str:
    return f"{round(float(f'{value:.3g}'), 3) + 0.0:g}"
