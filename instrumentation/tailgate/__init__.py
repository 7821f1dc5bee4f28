"""Tailgate's SDK: time an application's actions and steps against their budgets."""

from tailgate._clients import wrap
from tailgate._core.agents import paused, session, tool
from tailgate._core.marks import first_token, remaining, tag
from tailgate._core.quality import escalated, score, trace_id
from tailgate._core.queues import carry, queued, ticket
from tailgate._core.scopes import action, step
from tailgate._hedge import hedge
from tailgate._llm.call import ModelCall, llm
from tailgate._runtime import flush, init
from tailgate._web.asgi import ASGIMiddleware
from tailgate._web.wsgi import WSGIMiddleware

__all__ = [
    "ASGIMiddleware",
    "ModelCall",
    "WSGIMiddleware",
    "action",
    "carry",
    "escalated",
    "first_token",
    "flush",
    "hedge",
    "init",
    "llm",
    "paused",
    "queued",
    "remaining",
    "score",
    "session",
    "step",
    "tag",
    "ticket",
    "tool",
    "trace_id",
    "wrap",
]
