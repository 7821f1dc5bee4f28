"""The `tailgate_budget` fixture. Every pytest run loads this, so it imports nothing of ours."""

from collections.abc import Callable, Iterator

import pytest


@pytest.fixture
def tailgate_budget(request: pytest.FixtureRequest) -> Iterator[Callable[..., None]]:
    """Call it after a test's requests: `tailgate_budget("chat")`, or with `max="2s"`."""
    from tailgate_cli.gate.assertion import recording

    with recording(request.config.rootpath, request.node.nodeid) as assert_budget:
        yield assert_budget
