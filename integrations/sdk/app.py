import os
import time

import openai

import tailgate

tailgate.init(service="shop")
client = tailgate.wrap(openai.OpenAI())


@tailgate.action("answer")
def answer(question):
    with tailgate.step("ann_search"):
        time.sleep(0.5)
    chunks = client.chat.completions.create(
        model="stand-in",
        messages=[{"role": "user", "content": question}],
        stream=True,
        stream_options={"include_usage": True},
    )
    return list(chunks)


for _ in range(int(os.environ["REQUESTS"])):
    answer("Why?")
