import os
import time

from langfuse import get_client, observe
from langfuse.openai import OpenAI

client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": "find_order"}}]


@observe(as_type="retriever")
def search(question):
    client.embeddings.create(model="stand-in", input=question)
    time.sleep(1)
    return "Orders ship in two days."


@observe(as_type="tool")
def find_order():
    time.sleep(1)
    return "Shipped."


@observe
def answer(question):
    messages = [{"role": "user", "content": f"{search(question)} {question}"}]
    reply = client.chat.completions.create(model="stand-in", messages=messages, tools=TOOLS)
    asked = reply.choices[0].message
    result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": find_order()}
    chunks = client.chat.completions.create(
        model="stand-in",
        messages=[*messages, asked, result],
        stream=True,
        stream_options={"include_usage": True},
    )
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


for _ in range(int(os.environ["REQUESTS"])):
    answer("Why?")
get_client().shutdown()
