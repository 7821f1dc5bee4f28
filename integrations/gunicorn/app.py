import time

import gevent
import openai
from flask import Flask

import tailgate

app = Flask(__name__)
app.wsgi_app = tailgate.WSGIMiddleware(app.wsgi_app)
model = tailgate.wrap(openai.OpenAI())


@tailgate.step("ann_search")
def search(seconds):
    time.sleep(seconds)


def answer():
    yield 'data: {"type": "start"}\n\n'
    chunks = model.chat.completions.create(
        model="stand-in",
        messages=[{"role": "user", "content": "Why?"}],
        stream=True,
        stream_options={"include_usage": True},
    )
    for chunk in chunks:
        if chunk.choices and (text := chunk.choices[0].delta.content):
            yield f'data: {{"type": "text-delta", "delta": "{text}"}}\n\n'
    yield 'data: {"type": "finish"}\n\ndata: [DONE]\n\n'


@app.get("/chat/<int:id>")
def chat(id):
    search(0.5)
    return answer(), {"Content-Type": "text/event-stream"}


@app.get("/spawn")
def spawn():
    gevent.spawn(tailgate.carry(search), 0.5).join()
    return answer(), {"Content-Type": "text/event-stream"}


@app.get("/stuck/<int:id>")
def stuck(id):
    search(60)
