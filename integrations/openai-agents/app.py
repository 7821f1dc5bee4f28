import asyncio
import os
import sys

from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_api
from openai import AsyncOpenAI

set_default_openai_api(sys.argv[1])
client = AsyncOpenAI()


@function_tool
async def find_order(number: str) -> str:
    await client.embeddings.create(model="stand-in", input=number)
    await asyncio.sleep(1)
    return "Shipped."


settings = ModelSettings(include_usage=True)
agent = Agent(name="shop", model="stand-in", model_settings=settings, tools=[find_order])


async def main():
    for _ in range(int(os.environ["REQUESTS"])):
        async for _event in Runner.run_streamed(agent, "Why?").stream_events():
            pass


asyncio.run(main())
