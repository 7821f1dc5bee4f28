"""Patterns of names, in which `*` is any text and `?` is one character."""

from fnmatch import fnmatchcase


def is_pattern(action: str) -> bool:
    """A `?` alone makes none, as it may be part of a route."""
    return "*" in action


def matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def stands_for(written: str, action: str) -> bool:
    """Whether the name of an action, as a budgets file has it, stands for this one."""
    return matches(written, action) if is_pattern(written) else written == action
