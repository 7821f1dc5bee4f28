import asyncio
import os

import litellm
from opentelemetry import trace

litellm.callbacks = ["otel"]


async def answer(question):
    await litellm.aembedding(model="openai/stand-in", input=[question])
    chunks = await litellm.acompletion(
        model="openai/stand-in",
        messages=[{"role": "user", "content": question}],
        stream=True,
        stream_options={"include_usage": True},
    )
    return [chunk async for chunk in chunks]


async def main():
    for _ in range(int(os.environ["REQUESTS"])):
        with trace.get_tracer("shop").start_as_current_span("answer"):
            await answer("Why?")
    await asyncio.sleep(1)  # LiteLLM writes its spans in a background task


asyncio.run(main())
