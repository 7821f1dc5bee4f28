import asyncio
import os

from pydantic_ai import Agent, Embedder

Agent.instrument_all()
Embedder.instrument_all()

agent = Agent(os.environ["MODEL"], name="shop")
embedder = Embedder("openai:stand-in")


@agent.tool_plain
async def find_order(number: str) -> str:
    await embedder.embed_query(number)
    await asyncio.sleep(1)
    return "Shipped."


async def main():
    for _ in range(int(os.environ["REQUESTS"])):
        async with agent.run_stream("Why?") as result:
            await result.get_output()


asyncio.run(main())
