"""Reads the requests and responses of HTTP libraries, but only a body that has arrived: a stream is left unread."""

from typing import Any


def _text(body: object) -> object:
    return body.decode(errors="replace") if isinstance(body, bytes) else body


def _body(held: dict[str, Any]) -> object:
    bodies = (held.get(name) for name in ("_content", "body", "_body"))
    return next((_text(body) for body in bodies if isinstance(body, bytes | str)), None)


def read_response(response: Any) -> dict[str, Any]:
    """Return a response's status, headers and body."""
    held = vars(response)
    chunks = held.get("_container", held.get("response"))  # Django's and Werkzeug's.
    if isinstance(chunks, list | tuple):
        body = _text(b"".join(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks))
    else:
        body = _body(held)
    if held.get("_is_rendered") is False:  # Django has yet to turn this into the body.
        body = held.get("data", held["context_data"])
    found = {
        "status_code": getattr(response, "status_code", None) or held.get("status"),
        "headers": dict(response.headers),
        "body": body,
    }
    if "_container" in held and response.cookies:  # Django keeps them out of the headers.
        found["headers"]["Set-Cookie"] = response.cookies.output(header="", sep=",").strip()
    return found


def read_request(request: Any) -> dict[str, Any]:
    """Return a request's method, URL, headers and body."""
    held = vars(request)
    return {
        "method": request.method,
        "url": str(held["url"]) if "url" in held else request.get_full_path(),
        "headers": dict(request.headers),
        "body": _body(held) or held.get("_post") or None,
    }


def status_of(output: object) -> int | None:
    """Return the HTTP status of any library's response, or ``None`` for any other object."""
    for base in type(output).__mro__:
        if name := _STATUS_ATTRIBUTES.get(f"{str(base.__module__).partition('.')[0]}.{base.__name__}"):
            return int(getattr(output, name))
    return None


_STATUS_ATTRIBUTES = {
    "aiohttp.ClientResponse": "status",
    "aiohttp.StreamResponse": "status",
    "django.HttpResponseBase": "status_code",
    "http.HTTPResponse": "status",
    "httpx.Response": "status_code",
    "httpx2.Response": "status_code",
    "requests.Response": "status_code",
    "starlette.Response": "status_code",
    "urllib.addinfourl": "status",
    "urllib3.BaseHTTPResponse": "status",
    "urllib3.HTTPResponse": "status",
    "werkzeug.Response": "status_code",
}
