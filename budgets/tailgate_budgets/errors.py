"""The one error type that is shown to users in place of a traceback."""


class TailgateError(Exception):
    """Bad usage or input. The message is one line that names the cause and the next step."""
