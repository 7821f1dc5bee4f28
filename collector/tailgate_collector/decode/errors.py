"""What a decoder raises."""

from tailgate_budgets.errors import TailgateError


class DecodeError(TailgateError):
    """A whole request or document cannot be decoded. Sending it again will not help."""
