"""The SDK reports trouble in the log, because it must never raise into its host."""

import logging

logger = logging.getLogger("tailgate")

_MAX_WARNINGS = 200
_warned: set[str] = set()


def warn_once(message: str) -> None:
    if message not in _warned and len(_warned) < _MAX_WARNINGS:
        _warned.add(message)
        logger.warning("tailgate: %s", message)
