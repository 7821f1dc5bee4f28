import asyncio
import os
import sys

from llama_index.core import Settings, StorageContext, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai_like import OpenAILike
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

URL = os.environ["OPENAI_BASE_URL"]
Settings.embed_model = OpenAIEmbedding(model_name="stand-in", api_base=URL)
Settings.llm = OpenAILike(
    model="stand-in",
    api_base=URL,
    is_chat_model=True,
    is_function_calling_model=True,
    additional_kwargs={"stream_options": {"include_usage": True}},
)


class SlowStore(SimpleVectorStore):
    async def aquery(self, query, **options):
        await asyncio.sleep(1)
        return self.query(query, **options)


async def find_order(number: str) -> str:
    """Look an order up."""
    await asyncio.sleep(1)
    return "Shipped."


storage = StorageContext.from_defaults(vector_store=SlowStore())
nodes = [TextNode(text="Orders ship in two days.", embedding=[0.5] * 4)]
engine = VectorStoreIndex(nodes, storage_context=storage).as_query_engine(streaming=True)
agent = FunctionAgent(tools=[find_order])

# Only now, or building the index would be one more request.
LlamaIndexInstrumentor().instrument()


async def main():
    for _ in range(int(os.environ["REQUESTS"])):
        if sys.argv[1] == "agent":
            await agent.run("Why?")
        else:
            response = await engine.aquery("Why?")
            await response.get_response()


asyncio.run(main())
