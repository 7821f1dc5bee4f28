"""What a caller may do."""

import ipaddress
from dataclasses import dataclass
from enum import IntEnum

MIN_PUBLIC_TOKEN_LENGTH = 16
MAKE_ONE = "such as the output of `openssl rand -hex 24`"


class Right(IntEnum):
    """To read. Each includes those before it, and is named as its role is."""

    NONE = 0
    VIEWER = 1
    SQL = 2
    EDITOR = 3


@dataclass(frozen=True)
class Caller:
    name: str | None  # None where nobody has to sign in
    right: Right
    may_send: bool = False


NOBODY = Caller(None, Right.NONE)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
