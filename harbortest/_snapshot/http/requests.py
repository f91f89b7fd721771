"""Reads the request objects of HTTP clients and web frameworks, with as much of the body as is in memory."""

from collections.abc import Callable
from typing import Any

from .bodies import describe_request
from .headers import as_headers


def _request(request: Any, url: object, body: object) -> dict[str, Any]:
    headers = as_headers((request.headers or {}).items())
    return describe_request(request.method, str(url), headers, body or None)


# A request gains these attributes only when its body is read, so their absence is no error.
REQUESTS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "aiohttp.BaseRequest": lambda it: _request(it, it.rel_url, it._read_bytes),
    "django.HttpRequest": lambda it: _request(it, it.get_full_path(), vars(it).get("_body") or vars(it).get("_post")),
    "httpx.Request": lambda it: _request(it, it.url, vars(it).get("_content")),
    "httpx2.Request": lambda it: _request(it, it.url, vars(it).get("_content")),
    "requests.PreparedRequest": lambda it: _request(it, it.url, it.body),
    "starlette.Request": lambda it: _request(it, it.url, vars(it).get("_body")),
    "werkzeug.Request": lambda it: _request(it, it.url, vars(it).get("_cached_data") or vars(it).get("form")),
}
