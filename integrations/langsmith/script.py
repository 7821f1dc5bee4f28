"""A chain with no server around it, whose top span LangSmith gives a parent that is never sent."""

import asyncio
import os

from app import chain
from langchain_core.tracers.langchain import wait_for_all_tracers


async def main():
    for _ in range(int(os.environ["REQUESTS"])):
        await chain.ainvoke("Why?")


asyncio.run(main())
wait_for_all_tracers()
