"""The same routes in FastAPI, Flask and Django, and real servers to run them."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager

import django
import fastapi
import flask
import uvicorn
import waitress
from django import http
from django.conf import settings
from django.urls import include, path, re_path
from fastapi.responses import StreamingResponse

import tailgate

OPENING = ': ping\n\ndata: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n'
SSE = "text/event-stream"
release = threading.Event()  # lets background work end


def chunks(count=5):
    yield OPENING
    for number in range(count):
        time.sleep(0.1)
        if number == 2:
            with tailgate.step("midway"):
                pass
        yield f"data: {number}\n\n"


async def async_chunks(count=5):
    source = chunks(count)
    while chunk := await asyncio.to_thread(next, source, None):
        yield chunk


def background():
    release.wait(20)


def item():
    with tailgate.step('auth\r\nX-Evil: 1, "é"'):
        return "item"


@tailgate.action("chat", p95="1h")
def named():
    with tailgate.step("inside"):
        tailgate.tag(inside=True)
    tailgate.tag(left=tailgate.remaining())
    return "named"


def boom():
    raise KeyError("secret")


def fastapi_app(**options):
    app, router, inner = fastapi.FastAPI(**options), fastapi.APIRouter(), fastapi.FastAPI()
    app.get("/items/{id}")(lambda id: item())
    app.get("/named")(named)
    app.get("/boom")(boom)
    app.get("/busy")(lambda: fastapi.Response(status_code=503))
    app.get("/health")(lambda: "up")
    app.get("/stream/{count}")(
        lambda count: StreamingResponse(async_chunks(int(count)), media_type=SSE)
    )

    @app.get("/later")
    def later(tasks: fastapi.BackgroundTasks):
        tasks.add_task(background)

    router.get("/users/{id}")(lambda id: "user")
    inner.include_router(router, prefix="/v1")
    app.mount("/tenants/{tenant}", inner)
    return app


def flask_app():
    app, users = flask.Flask(__name__), flask.Blueprint("users", __name__)

    def later():
        response = flask.Response("later")
        response.call_on_close(background)
        return response

    for rule, view in {
        "/items/<int:id>": lambda id: item(),
        "/named": named,
        "/boom": boom,
        "/busy": lambda: ("", 503),
        "/health": lambda: "up",
        "/stream/<int:count>": lambda count: flask.Response(chunks(count), mimetype=SSE),
        "/later": later,
    }.items():
        app.add_url_rule(rule, rule, view)
    users.add_url_rule("/users/<id>", "user", lambda tenant, id: "user")
    app.register_blueprint(users, url_prefix="/tenants/<tenant>/v1")
    return app


class LaterResponse(http.HttpResponse):
    def close(self):
        background()
        super().close()


def django_stream(request, count):
    source = async_chunks if hasattr(request, "scope") else chunks
    return http.StreamingHttpResponse(source(count), content_type=SSE)


urlpatterns = [
    path("items/<int:id>", lambda request, id: http.HttpResponse(item())),
    path("named", lambda request: http.HttpResponse(named())),
    path("boom", lambda request: boom()),
    path("busy", lambda request: http.HttpResponse(status=503)),
    path("health", lambda request: http.HttpResponse("up")),
    path("stream/<int:count>", django_stream),
    path("later", lambda request: LaterResponse("later")),
    path(
        "tenants/<tenant>/v1/",
        include([re_path(r"^users/(?P<id>[^/]+)$", lambda request, **_: http.HttpResponse())]),
    ),
]


def django_app(asynchronous):
    from django.core.handlers import asgi, wsgi

    if not settings.configured:
        settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], LOGGING_CONFIG=None)
        django.setup()
    return asgi.ASGIHandler() if asynchronous else wsgi.WSGIHandler()


@contextmanager
def serve_asgi(app):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, interface="asgi3"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join(10)


@contextmanager
def serve_wsgi(app):
    server = waitress.create_server(app, host="127.0.0.1", port=0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(server.close)
        thread.join(10)
