"""A FastAPI application with no tracing code. Its search and its tool each take a second."""

import asyncio
from uuid import uuid4

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

app = FastAPI()
model = ChatOpenAI(model="stand-in", stream_usage=True)
embeddings = OpenAIEmbeddings(model="stand-in", check_embedding_ctx_length=False)


class Manual(BaseRetriever):
    def _get_relevant_documents(self, query):
        raise NotImplementedError("only called asynchronously")

    async def _aget_relevant_documents(self, query):
        await embeddings.aembed_query(query)
        await asyncio.sleep(1)
        return [Document("Orders ship in two days.")]


@tool
async def find_order(number: str) -> str:
    """Look an order up."""
    await asyncio.sleep(1)
    return "Shipped."


@tool
async def refund_order(number: str) -> str:
    """Refund an order, once a person agrees."""
    return interrupt(f"Refund {number}?")


def build_graph(tools):
    assistant = model.bind_tools(tools)

    async def retrieve(state):
        documents = await Manual().ainvoke(state["messages"][-1].content)
        return {"messages": [("system", documents[0].page_content)]}

    async def answer(state):
        return {"messages": [await assistant.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_sequence([retrieve, answer])
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "retrieve")
    graph.add_conditional_edges("answer", tools_condition)
    graph.add_edge("tools", "answer")
    return graph.compile(checkpointer=InMemorySaver())


async def stream_text(graph, question):
    state, config = {"messages": [question]}, {"configurable": {"thread_id": str(uuid4())}}
    async for message, source in graph.astream(state, config, stream_mode="messages"):
        if source["langgraph_node"] == "answer" and message.text:
            yield message.text


orders, refunds = build_graph([find_order]), build_graph([refund_order])
prompt = ChatPromptTemplate.from_template("{documents}\n\n{question}")
chain = (
    {"documents": Manual(), "question": RunnablePassthrough()} | prompt | model | StrOutputParser()
)


@app.get("/ask")
async def ask(question: str):
    return StreamingResponse(stream_text(orders, question))


@app.get("/refund")
async def refund(question: str):
    return StreamingResponse(stream_text(refunds, question))


@app.get("/chain")
async def ask_chain(question: str):
    return StreamingResponse(chain.astream(question))
