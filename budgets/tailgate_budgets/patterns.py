"""Patterns of names, in which `*` is any text and `?` is one character."""

import re
from fnmatch import fnmatchcase


def is_pattern(action: str) -> bool:
    """A `?` alone makes none, as it may be part of a route."""
    return "*" in action


def matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def as_regex(pattern: str) -> str:
    """For Python's engine and for Polars'."""
    escaped = re.sub(r"[\\.+()|\[\]{}^$]", r"\\\g<0>", pattern)
    return re.sub(r"\*+", ".*", escaped).replace("?", ".")


def stands_for(written: str, action: str) -> bool:
    """Whether the name of an action, as a budgets file has it, stands for this one."""
    return matches(written, action) if is_pattern(written) else written == action
