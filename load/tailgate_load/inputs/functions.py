"""Finds the function that `module:function` names."""

import re
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

from tailgate_budgets import TailgateError
from tailgate_load.plan import Function

_REFERENCE = re.compile(r"([^\W\d][\w.]*?)(?:\.py)?:([^\W\d][\w.]*)")


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def find_function(reference: str | Function) -> Function:
    """The module may lie in the current folder."""
    if callable(reference):
        return reference
    if not (parts := _REFERENCE.fullmatch(reference)):
        raise TailgateError(f"{reference!r} names no function; write it like my_app.chat:answer")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        found = reduce(getattr, parts[2].split("."), import_module(parts[1]))
    except Exception as error:
        raise TailgateError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise TailgateError(f"{reference} is a {type(found).__name__}; name a function")
    return found


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
