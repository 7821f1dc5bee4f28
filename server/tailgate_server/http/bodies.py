"""Reads a request's body within a limit."""

from contextlib import suppress

from starlette.requests import ClientDisconnect, Request


async def bounded_body(request: Request, most_bytes: int) -> bytes | None:
    """None if it is longer."""
    body = bytearray()
    with suppress(ClientDisconnect):
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                return None
    return bytes(body)
