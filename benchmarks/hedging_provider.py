"""A simulated provider on loopback, for benchmarks/hedging.py. It prints its port.

It speaks OpenAI's chat protocol. The model's name says what troubles it has, and every call,
a second copy too, draws its own luck.
"""

import asyncio
import json
import random
import time
from contextlib import suppress

START_MS, PER_TOKEN_MS = 200, 3.0
STALL_SHARE, STALL_MS = 0.08, (1500, 3000)
SPELL_EVERY_S, SPELL_S, SPELL_FACTOR = 15, 2.25, 4
CHUNKS = 4

luck = random.Random(1)


def seconds(body):
    """Before the first token, and after it."""
    in_spell = "spells" in body["model"] and time.time() % SPELL_EVERY_S < SPELL_S
    pace = (SPELL_FACTOR if in_spell else 1) * luck.lognormvariate(0, 0.12) / 1000
    stalls = "stalls" in body["model"] and luck.random() < STALL_SHARE
    stall = luck.uniform(*STALL_MS) / 1000 if stalls else 0
    return START_MS * pace + stall, body["max_tokens"] * PER_TOKEN_MS * pace


async def answer(reader, writer):
    def send(**chunk):
        writer.write(f"data: {json.dumps(chunk)}\n\n".encode())

    with suppress(ConnectionError, asyncio.IncompleteReadError):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.split(b"content-length:")[1].split()[0])
        body = json.loads(await reader.readexactly(length))
        waiting, writing = seconds(body)
        usage = {"prompt_tokens": 200, "completion_tokens": body["max_tokens"]}
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")
        if body.get("stream"):
            send(choices=[{"index": 0, "delta": {"role": "assistant"}}])
            await asyncio.sleep(waiting)
            for _ in range(CHUNKS):
                send(choices=[{"index": 0, "delta": {"content": "word "}}])
                await writer.drain()
                await asyncio.sleep(writing / CHUNKS)
            send(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=usage)
        else:
            await asyncio.sleep(waiting + writing)
            writer.write(json.dumps({"usage": usage}).encode())
    writer.close()


async def main():
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
