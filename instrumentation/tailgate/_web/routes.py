"""The template of the route that served a request, read from whichever framework routed it."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

_MOST_WRAPPERS = 8
_ANGLED = re.compile(r"(?<!\?P)<(?:[^<>]*:)?(\w+)>")
_NAMED_GROUP = re.compile(r"\(\?P<(\w+)>(?:[^()]|\([^()]*\))*\)")
_REGEX_MARKS = re.compile(r"(?<!\[)\^|\\Z|[$\\]")


def asgi_route(scope: Mapping[str, Any], status: int) -> str | None:
    if "router" not in scope and "app" not in scope:
        return _django_route(scope["path"].removeprefix(scope.get("root_path", "")))
    route = _starlette_route(scope)
    if route is not None:
        return _mount_prefix(scope, route.param_convertors) + str(route.path_format)
    if "endpoint" in scope and status not in (0, 404):  # a mounted app, such as static files
        return _mount_prefix(scope, {}) + "/{path}"
    return None


def wsgi_route(app: Any, environ: Mapping[str, Any], status: int) -> str | None:
    if "werkzeug.request" not in environ:
        return _django_route(environ.get("PATH_INFO", "").encode("latin-1").decode())
    request = environ["werkzeug.request"]
    rule = _flask_rule(app, environ) if request is None else getattr(request, "url_rule", None)
    return _braced(rule.rule) if rule else None


def _flask_rule(app: Any, environ: Mapping[str, Any]) -> Any:
    """Flask forgets its request as an exception leaves it, so the path is matched again."""
    for _ in range(_MOST_WRAPPERS):
        if hasattr(app, "url_map"):
            with suppress(sys.modules["werkzeug.exceptions"].HTTPException):
                return app.url_map.bind_to_environ(environ).match(return_rule=True)[0]
            break
        app = getattr(app, "__self__", None) or getattr(app, "app", getattr(app, "wsgi", None))
    return None


def _starlette_route(scope: Mapping[str, Any]) -> Any:
    endpoint = scope.get("endpoint")
    # Only this one knows the prefixes of FastAPI's included routers.
    included = scope.get("fastapi", {}).get("effective_route_context")
    for route in (getattr(included, "starlette_route", None), included, scope.get("route")):
        if endpoint is not None and getattr(route, "endpoint", None) is endpoint:
            return route
    if endpoint is None:
        return None
    routes = getattr(scope.get("app"), "routes", ())
    return next((each for each in routes if getattr(each, "endpoint", None) is endpoint), None)


def _mount_prefix(scope: Mapping[str, Any], own_parameters: Mapping[str, object]) -> str:
    """Mounts leave only the text that they matched, so their parameters are put back."""
    root = scope.get("root_path", "")
    segments = root.removeprefix(scope.get("app_root_path", root)).split("/")[::-1]
    if len(segments) == 1:
        return ""
    for name, value in reversed(scope.get("path_params", {}).items()):
        if name not in own_parameters:
            if str(value) not in segments:
                return "/{mount}"
            segments[segments.index(str(value))] = f"{{{name}}}"
    return "/".join(reversed(segments))


def _django_route(path: str) -> str | None:
    if "django.core.handlers.base" not in sys.modules:
        return None
    urls = sys.modules["django.urls"]
    try:
        return _braced("/" + urls.resolve(path or "/").route)
    except urls.Resolver404:
        return None


@lru_cache(maxsize=1024)
def _braced(template: str) -> str:
    """`/chat/<int:id>` and `/^chat/(?P<id>[0-9]+)$` as `/chat/{id}`."""
    return _REGEX_MARKS.sub("", _ANGLED.sub(r"{\1}", _NAMED_GROUP.sub(r"{\1}", template)))
