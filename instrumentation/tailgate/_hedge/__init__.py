"""`hedge`: a slow call is sent a second time, and the first answer is taken."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from tailgate._settings.budgets import Budgets

Function = TypeVar("Function", bound=Callable[..., Any])


def hedge(
    name: str | None = None,
    *,
    after: str,
    max_extra: float = 0.1,
    max_threads: int = 64,
    **budgets: Unpack[Budgets],
) -> Callable[[Function], Function]:
    """Call the function again if it has not answered `after` a delay, and take the first answer.

    A stream answers with its first token. With a `name`, the call is also a step of that name.
    Second copies are limited to the share `max_extra` of calls. A function that is not async runs
    on other threads, `max_threads` at most. It must be safe to call twice at once.
    """
    # Imported here, to keep `import tailgate` quick.
    from tailgate._hedge.decorate import hedged

    def decorator(function: Function) -> Function:
        result: Function = hedged(function, name, after, max_extra, max_threads, budgets)
        return result

    return decorator
