"""What a decoder raises."""

from tailgate_budgets.errors import TailgateError
from tailgate_collector.decode.limits import MAX_BODY_BYTES


class DecodeError(TailgateError):
    """A whole request or document cannot be decoded. Sending it again will not help."""


class TooLarge(DecodeError):
    def __init__(self) -> None:
        super().__init__(f"the request is over {MAX_BODY_BYTES >> 20} MiB; send smaller batches")


def at_most(limit: int, name: str, count: int) -> None:
    if count > limit:
        raise DecodeError(f"the request has over {limit:,} {name}; send smaller batches")
