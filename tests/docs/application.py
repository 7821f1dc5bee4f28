"""A simulated application: the names that the manual's examples use without defining them."""

import asyncio
import queue
from types import SimpleNamespace

import fastapi
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

import tailgate
from tests.sdk.web_apps import django_app, flask_app

MESSAGES = [{"role": "user", "content": "why?"}]


@tailgate.step("ann_search")
def search(query):
    return [f"a passage on {query}"]


@tailgate.action("chat", p95="1.2s")
def chat(question):
    return search(question)


@tailgate.action("search")
async def search_action(query):
    return search(query)


def assumed_names(block, client, pool):
    async def ask_model(question, passages):
        return await client.chat.completions.create(model="smol", messages=MESSAGES, stream=True)

    django_app(asynchronous=False)  # configures Django's settings
    to_judge = queue.Queue()
    to_judge.put(("4bf92f3577b34da6a3ce929d0e0e4736", "an earlier answer"))
    names = {
        "tailgate": tailgate,
        # Models
        "client": client,
        "ask_model": ask_model,
        "engine": SimpleNamespace(generate=lambda prompt: iter("abc")),
        "prompt": "why?",
        "small_model": lambda question: SimpleNamespace(text="small", confidence=0.3),
        "large_model": lambda question: SimpleNamespace(text="large", confidence=0.9),
        "ask_approval": lambda order: True,
        # Scores
        "grade": lambda answer, passages: 0.9,
        "judge": lambda answer: 0.8,
        "to_judge": to_judge,
        # Queues and threads
        "model_slots": asyncio.Semaphore(),
        "semaphore": asyncio.Semaphore(),
        "pool": pool,
        "search": search,
        "query": "why?",
        "jobs": queue.Queue(),
        "job": "a job",
        # Web frameworks
        "app": flask_app() if "app.wsgi_app" in block.source else fastapi.FastAPI(),
        "get_wsgi_application": get_wsgi_application,
        "get_asgi_application": get_asgi_application,
        # The code under test, in examples that are tests
        "answer": chat,
        "chat": chat,
        "QUESTIONS": [f"question {number}" for number in range(100)],
    }
    if block.page == "docs/ci.md":
        names["search"] = search_action
    if block.page == "docs/guide.md":
        names["prompt"] = lambda question, passages: MESSAGES
    return names
