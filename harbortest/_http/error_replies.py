"""The replies with which a server refuses a request."""

import json
from http import HTTPStatus
from typing import Any, NamedTuple

from .._snapshot.http.headers import Headers, header
from .._tools.failures import ErrorClass, SimulatedRateLimitError
from .messages import BufferedBody, Reply


class _Refusal(NamedTuple):
    status: HTTPStatus
    type: str
    """What the APIs of OpenAI and Anthropic call it."""
    google_status: str
    amazon_type: str


REFUSALS = {
    ErrorClass.SERVER: _Refusal(
        HTTPStatus.SERVICE_UNAVAILABLE, "server_error", "UNAVAILABLE", "ServiceUnavailableException"
    ),
    ErrorClass.PERMANENT: _Refusal(
        HTTPStatus.BAD_REQUEST, "invalid_request_error", "INVALID_ARGUMENT", "ValidationException"
    ),
    ErrorClass.RATE_LIMITED: _Refusal(
        HTTPStatus.TOO_MANY_REQUESTS, "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException"
    ),
    ErrorClass.UNAUTHORIZED: _Refusal(
        HTTPStatus.UNAUTHORIZED, "authentication_error", "UNAUTHENTICATED", "UnrecognizedClientException"
    ),
}


def error_body(error_class: ErrorClass, request_headers: Headers) -> dict[str, Any]:
    """Return a JSON body with the fields for which the request's SDK looks. Most take OpenAI's."""
    refusal = REFUSALS[error_class]
    message = f"simulated {error_class} failure"
    if header(request_headers, "x-goog-api-client"):
        return {"error": {"code": refusal.status.value, "message": message, "status": refusal.google_status}}
    if header(request_headers, "anthropic-version"):
        return {"type": "error", "error": {"type": refusal.type.replace("server", "api"), "message": message}}
    return {"error": {"message": message, "type": refusal.type, "param": None, "code": None}, "message": message}


def error_reply(error_class: ErrorClass, method: str, request_headers: Headers) -> Reply:
    """Return the reply that stands for a class of failure."""
    refusal = REFUSALS[error_class]
    content = json.dumps(error_body(error_class, request_headers)).encode()
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(content)))]
    if error_class is ErrorClass.RATE_LIMITED:
        headers += SimulatedRateLimitError.headers.items()
    if header(request_headers, "amz-sdk-invocation-id"):  # AWS's SDKs choose the error, and the retry, by this.
        headers.append(("x-amzn-ErrorType", refusal.amazon_type))
    if method == "HEAD":
        content = b""
    return Reply(refusal.status.value, refusal.status.phrase, headers, BufferedBody(content))
