"""What a decoder raises."""

from tailgate_budgets.errors import TailgateError


class DecodeError(TailgateError):
    """A whole request or document cannot be decoded. Sending it again will not help."""


def at_most(limit: int, name: str, count: int) -> None:
    if count > limit:
        raise DecodeError(f"the request has over {limit:,} {name}; send smaller batches")
