"""Sends the walk's requests through the test's own HTTP client."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode, urljoin

from typing_extensions import override

from ..._events.text import printable
from ..._identity import Identity
from ..._patches.real import real
from ..._run.lifecycle import check_call
from ..._snapshot.http.responses import receive_response, response_class
from ..._snapshot.values import Unread
from ..replies.facts import opened
from .cookies import Credentials
from .examples import Examples
from .openapi import Document
from .operations import FORM, JSON, MULTIPART, PATH_PARAMETER, Kind, Operation
from .runner import Reply, Runner
from .schemas import Schemas
from .service import Service, no_answer, says_that_it_failed
from .steps import FILE_CONTENT, FILE_NAME
from .streams import Arriving

_MOST_REDIRECTS = 5
_MOST_LOST = 5
_PLAIN_UPLOAD = {FILE_NAME: "notes.txt", FILE_CONTENT: "Some text."}
_LONGEST_WAIT = 5
_ALL_WAITS = 60
_KEEPING_THE_METHOD = (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)
# The errors of httpx, and of requests. They go by name, since neither library need be installed.
_LOST_CONNECTION = ("NetworkError", "RemoteProtocolError", "ConnectionError")
_CLIENT_TIMEOUT = ("TimeoutException", "Timeout")
_SIGN_IN_PAGES = ("login", "signin", "sign-in", "sign_in")
# How long a reply may stream, in real seconds. A write gets longer, since a model may be answering.
_STREAMING_READ = 1.0
_STREAMING_WRITE = 5.0
_STREAMING_AGAIN = 0.5
_FILE_TYPES = {
    "csv": "text/csv",
    "json": JSON,
    "md": "text/markdown",
    "pdf": "application/pdf",
    "png": "image/png",
    "txt": "text/plain",
}


class HttpService(Service):
    """A web service, with the ``send``, ``sign_in`` and ``document`` that a test has given."""

    unit = "operation"
    identifies_with = "sign_in"

    def __init__(
        self, runner: Runner, send: Callable[..., Any], sign_in: Callable[[Identity], Any], document: object
    ) -> None:
        super().__init__(runner)
        if not callable(send):
            raise TypeError(f"send is a client's request method, such as client.request, not a {type(send).__name__}.")
        check_call(sign_in, "sign_in takes one argument, the caller", "lambda who: {'Authorization': ...}", None)
        if not isinstance(document, str | Mapping | None):
            raise TypeError(f"document is an OpenAPI mapping, the URL path to get it from, or None, not {document!r}.")
        self._send = send
        self._sign_in = sign_in
        self._source = document
        self._document: Document | None = None
        self._base_path = ""
        self._endless: set[Operation] = set()
        self._seconds_for_waiting = _ALL_WAITS
        self._last_answered: Operation | None = None
        self._lost_in_a_row: list[Operation] = []
        self._keywords_taken: set[str] = set()
        with suppress(TypeError, ValueError):
            self._keywords_taken = set(inspect.signature(send).parameters)

    @override
    def operations(self, examples: Examples, who: Identity, credentials: Credentials) -> list[Operation]:
        if self._source is None:
            return examples.as_operations()
        content: object = self._source
        if isinstance(self._source, str):
            content = self._fetch_document(self._source, who, credentials)
        self._document = Document(content)
        return self._document.operations()

    def _fetch_document(self, path: str, who: Identity, credentials: Credentials) -> object:
        # Django REST framework answers in YAML unless it is asked for JSON.
        headers = credentials.headers({}) | {"Accept": f"{JSON}, */*;q=0.1"}
        run = self.runner.run(who, lambda: _then(self._send(method="GET", url=path, headers=headers), _received))
        self.runner.new_events()
        if run.error is not None:
            raise run.error
        content = opened(run.output["body"])
        if run.output["status"] != HTTPStatus.OK or not isinstance(content, Mapping):
            raise ValueError(
                f"GET {path} gave no OpenAPI document in JSON: {run.output['status']} "
                f"{self.runner.redacted(content)!r:.200}. Pass its path or the parsed mapping as document=, or pass "
                "document=None and list the operations in examples=."
            )
        return content

    @override
    def describe(self, operation: Operation) -> Schemas:
        if self._document is None:
            return Schemas({})
        self._document.describe(operation)
        return self._document.schemas

    @override
    def agree_on_addresses(self, who: Identity, credentials: Credentials, operations: list[Operation]) -> None:
        """Use the document's base path, unless the client already adds it or only a proxy in production would."""
        base_path = self._document.base_path() if self._document else ""
        self._base_path = base_path
        plain_reads = [each for each in operations if each.kind is Kind.READ and "{" not in each.path]
        if not base_path or not plain_reads:
            return
        for self._base_path in (base_path, ""):
            if self.send(who, credentials, plain_reads[0], {}).status != HTTPStatus.NOT_FOUND:
                return
        self._base_path = base_path

    @override
    def sign_in(self, who: Identity) -> Credentials:
        given: list[object] = []  # Not the run's output, which would be recorded.
        run = self.runner.run(who, lambda: _then(self._sign_in(who), given.append))
        self.runner.new_events()
        if run.error is not None:
            run.error.add_note(f"harbortest: sign_in failed for {who}. It must make any user that it is given.")
            raise run.error
        return _as_credentials(given[0])

    @override
    def credentials_for_a_turn(self, who: Identity) -> Credentials:
        headers = self._sign_in(who)
        if inspect.iscoroutine(headers):
            headers.close()
            raise TypeError("Coverage.conversation can't await, so it needs a sign_in that is not async.")
        return _as_credentials(headers)

    @override
    def keywords(
        self, who: Identity, credentials: Credentials, operation: Operation, request: dict[str, Any]
    ) -> dict[str, Any]:
        own_headers = {name: _as_text(value) for name, value in request.get("header", {}).items()}
        headers = credentials.headers(request.get("cookie", {})) | own_headers
        keywords = {"method": operation.method, "url": self._path(operation, request), "headers": headers}
        if request.get("query"):
            keywords["params"] = _as_form(request["query"])
        if "body" not in request:
            return keywords
        body = request["body"]
        if operation.media_type in (FORM, MULTIPART) and isinstance(body, dict):
            return keywords | _form_keywords(body)
        if operation.media_type != JSON:
            headers["Content-Type"] = operation.media_type
        if operation.media_type.endswith("json") and not isinstance(body, bytes):
            return keywords | {"json": body}
        raw_keyword = "content" if "content" in self._keywords_taken else "data"
        return keywords | {raw_keyword: body if isinstance(body, bytes) else _as_text(body).encode()}

    def _path(self, operation: Operation, request: dict[str, Any]) -> str:
        values = request.get("path", {})
        path = PATH_PARAMETER.sub(lambda name: quote(_as_text(values[name[1]]), safe="/:@"), operation.path)
        return self._base_path + path

    @override
    def request_line(self, operation: Operation, request: dict[str, Any]) -> str:
        query = urlencode(_as_form(request.get("query", {})), doseq=True)
        return f"{operation.method} {self._path(operation, request)}?{query}".removesuffix("?")

    @override
    def send(self, who: Identity, credentials: Credentials, operation: Operation, request: dict[str, Any]) -> Reply:
        """Make a request, and follow its redirects within the service. A client would do so with the wrong cookies."""
        keywords = self.keywords(who, credentials, operation, request)
        earlier = Reply(None, None)
        for _ in range(_MOST_REDIRECTS):
            reply, next_url = self._send_once(who, operation, keywords)
            # After a crash, uvicorn closes a connection that the client has kept. The next request is lost on it.
            if reply.has_lost_its_connection:
                reply, next_url = self._send_once(who, operation, keywords)
            self._stop_if_it_is_gone(operation, reply)
            if reply.status == HTTPStatus.TOO_MANY_REQUESTS and self._wait_out_the_limit(reply):
                reply, next_url = self._send_once(who, operation, keywords)
            if not operation.makes_or_enters_an_account:  # Those cookies would make the caller somebody else.
                credentials.take_cookies(reply.headers.get("set-cookie", ""))
            reply.events = earlier.events + reply.events
            reply.headers = earlier.headers | reply.headers
            if next_url is None:
                break
            if any(page in next_url.partition("?")[0].lower() for page in _SIGN_IN_PAGES):
                reply.has_worked = False
                reply.is_refused = True
                break
            earlier = reply
            headers = keywords["headers"] | credentials.headers(request.get("cookie", {}))
            if reply.status not in _KEEPING_THE_METHOD:
                keywords = {"method": "GET"}
            keywords = {**keywords, "url": next_url, "headers": headers}
            keywords.pop("params", None)
        return reply

    def _stop_if_it_is_gone(self, operation: Operation, reply: Reply) -> None:
        """A service that has died refuses every stranger and loses all data, and neither is a verdict."""
        if not reply.has_lost_its_connection:
            self._last_answered = operation
            self._lost_in_a_row.clear()
            return
        self._lost_in_a_row.append(operation)
        if len(self._lost_in_a_row) == _MOST_LOST:
            suspects = dict.fromkeys(each.key for each in (self._last_answered, self._lost_in_a_row[0]) if each)
            raise ConnectionError(
                f"The service has stopped answering: {printable(self.runner.redacted_text(reply.body))}. "
                f"If {printable(' or '.join(suspects))} stops it, put that in skip=."
            )

    def _wait_out_the_limit(self, reply: Reply) -> bool:
        """Wait as long as a 429 asks, and tell whether the walk could afford that."""
        asked = reply.headers.get("retry-after", "")
        if not asked.isdecimal() or int(asked) > min(_LONGEST_WAIT, self._seconds_for_waiting):
            return False
        self._seconds_for_waiting -= int(asked)
        real.sleep(int(asked))
        return True

    def _send_once(self, who: Identity, operation: Operation, keywords: dict[str, Any]) -> tuple[Reply, str | None]:
        self.requests += 1
        patience = _STREAMING_READ if operation.method == "GET" else _STREAMING_WRITE
        arriving = Arriving(keywords["url"], _STREAMING_AGAIN if operation in self._endless else patience)
        staying = dict.fromkeys(self._keywords_taken & {"follow_redirects", "allow_redirects"}, False)
        next_urls: list[str | None] = [None]

        def receive(response: Any) -> dict[str, Any]:
            received = _received(response)
            if _was_redirected_as_another(response, keywords):
                next_urls.append(_within_the_service(response.history[0], str(response.url), keywords["url"]))
                return {"status": HTTPStatus.SEE_OTHER.value, "headers": {}, "body": None}
            if received["status"] // 100 == 3 and "location" in received["headers"]:
                next_urls.append(_within_the_service(response, received["headers"]["location"], keywords["url"]))
            return received

        def keep_what_arrived(error: Exception) -> dict[str, Any]:
            """A client raises if a stream breaks off, and a test client also if the work after a reply crashes."""
            if arriving.is_stopped or not arriving.has_an_answer or isinstance(error, _NoResponse):
                raise error
            return arriving.so_far()

        def ask() -> Any:
            return _then(self._send(**keywords, **staying), receive)

        run = self.runner.run(who, lambda: _or_else(ask, keep_what_arrived), arriving)
        self.runner.settle(run, operation.key)
        events = self.runner.new_events()
        if run.fatal is not None:
            reply = no_answer(run)
        elif isinstance(run.error, _NoResponse):
            raise TypeError(str(run.error))
        elif run.error is not None:
            # A test client raises what a real one would see as a bare 500, so the error's text has reached nobody.
            reply = Reply(None, f"{type(run.error).__name__}: {run.error}")
            events = [event for event in events if event._type != "run.failed"]
            if not arriving.is_claimed:  # Otherwise it may be the error of a request that the service has made.
                kinds = {kind.__name__ for kind in type(run.error).__mro__}
                reply.has_lost_its_connection = not kinds.isdisjoint(_LOST_CONNECTION)
                reply.is_unanswered = reply.has_lost_its_connection or not kinds.isdisjoint(_CLIENT_TIMEOUT)
        else:
            reply = _as_reply(run.output)
            reply.is_cut_short = arriving.is_stopped
            if arriving.has_begun and not arriving.is_stopped:  # The stream broke off.
                reply.has_worked = False
            reply.is_unread = isinstance(reply.body, Unread)
        if arriving.is_stopped:
            self._endless.add(operation)
        reply.events = events
        return reply, next_urls[-1]

    @override
    def read(self, output: Any) -> Reply:
        return _as_reply(_received(output))


class _NoResponse(TypeError):
    """``send`` has returned something else."""


def _received(response: Any) -> dict[str, Any]:
    if response_class(type(response)) is None:
        kind = type(response).__name__
        raise _NoResponse(f"send must return a response, as httpx's request does, but it returned a {kind}.")
    return receive_response(response)


def _as_reply(received: dict[str, Any]) -> Reply:
    status = received["status"]
    return Reply(
        status,
        received["body"],
        received["headers"],
        has_worked=status < HTTPStatus.BAD_REQUEST and not says_that_it_failed(received["body"]),
        is_refused=status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN),
    )


def _then(result: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to a result, now or once it has been awaited."""

    async def later(awaitable: Awaitable[Any]) -> Any:
        return function(await awaitable)

    return later(result) if inspect.isawaitable(result) else function(result)


def _or_else(function: Callable[[], Any], recover: Callable[[Exception], Any]) -> Any:
    """Call a function, sync or async, and give its error to ``recover``."""

    async def later(awaitable: Awaitable[Any]) -> Any:
        try:
            return await awaitable
        except Exception as error:
            return recover(error)

    try:
        result = function()
    except Exception as error:
        return recover(error)
    return later(result) if inspect.isawaitable(result) else result


def _as_credentials(headers: object) -> Credentials:
    if not isinstance(headers, Mapping):
        raise TypeError(
            f"sign_in must return the caller's headers, such as {{'Authorization': ...}} or {{'Cookie': ...}}, "
            f"but it returned a {type(headers).__name__}."
        )
    return Credentials(headers)


def _was_redirected_as_another(response: Any, keywords: dict[str, Any]) -> bool:
    """Tell whether a client that follows redirects by itself has put its own jar in the place of the caller's."""
    if not getattr(response, "history", None) or response.request.method != "GET":
        return False
    return bool(response.request.headers.get("cookie", "") != keywords["headers"]["Cookie"])


def _within_the_service(response: Any, location: str, sent_url: str) -> str | None:
    """Return where a redirect leads as a URL for ``send``, or ``None`` if that is outside the service."""
    asked = str(getattr(response, "url", None) or sent_url).partition("?")[0]
    root = asked.removesuffix(sent_url.partition("?")[0])
    target = urljoin(asked, location)
    if target.startswith(f"{root}/") and not target.startswith("//"):
        return target.removeprefix(root)
    return None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _as_form(values: Mapping[str, Any]) -> dict[str, Any]:
    form: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, list):
            form[name] = [_as_text(item) for item in value]
        elif value is not None:
            form[name] = _as_text(value)
    return form


def _form_keywords(body: dict[str, Any]) -> dict[str, Any]:
    files = {}
    others = {}
    for name, value in body.items():
        upload = value[0] if isinstance(value, list) and value else value
        if isinstance(upload, dict) and upload.keys() & _PLAIN_UPLOAD.keys():
            upload = _PLAIN_UPLOAD | upload  # The search for a working request takes fields out one by one.
            content = upload[FILE_CONTENT]
            media_type = _FILE_TYPES.get(upload[FILE_NAME].rpartition(".")[2], "application/octet-stream")
            files[name] = (upload[FILE_NAME], content.encode() if isinstance(content, str) else content, media_type)
        else:
            others[name] = value
    if files:
        return {"data": _as_form(others), "files": files}
    return {"data": _as_form(others)}
