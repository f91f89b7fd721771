"""Sends the walk's requests as calls of tools."""

from collections.abc import Callable
from typing import Any

from typing_extensions import override

from ..._identity import Identity
from ..._run.lifecycle import check_call
from ..._snapshot.snapshot import snapshot
from ..._snapshot.values import Unread
from ..replies.facts import opened
from ..replies.places import leaves
from .cookies import Credentials
from .examples import Examples
from .operations import Operation
from .runner import Reply, Runner, recorded_outcome
from .schemas import Schemas
from .service import Service, no_answer, says_that_it_failed
from .tool_definitions import operations_of_tools


class ToolService(Service):
    """A set of tools, with the ``call`` that a test has given."""

    unit = "tool"
    identifies_with = "call"

    def __init__(self, runner: Runner, call: Callable[..., Any], tools: object) -> None:
        super().__init__(runner)
        rule = "call takes the caller, the tool's name and its arguments"
        check_call(call, rule, "lambda who, name, arguments: ...", None, None, None)
        self._call = call
        self._operations = operations_of_tools(tools)

    @override
    def operations(self, examples: Examples, who: Identity, credentials: Credentials) -> list[Operation]:
        return self._operations

    @override
    def describe(self, operation: Operation) -> Schemas:
        return Schemas(operation.body)

    @override
    def sign_in(self, who: Identity) -> Credentials:
        return Credentials({})

    @override
    def credentials_for_a_turn(self, who: Identity) -> Credentials:
        return Credentials({})

    @override
    def keywords(
        self, who: Identity, credentials: Credentials, operation: Operation, request: dict[str, Any]
    ) -> dict[str, Any]:
        return {"who": who, "name": operation.key, "arguments": request.get("body", {})}

    @override
    def request_line(self, operation: Operation, request: dict[str, Any]) -> str:
        return operation.key

    @override
    def send(self, who: Identity, credentials: Credentials, operation: Operation, request: dict[str, Any]) -> Reply:
        self.requests += 1
        arguments = snapshot(request.get("body", {}))  # A copy, since a tool may keep or change what it is given.
        run = self.runner.run(who, lambda: self._call(who, operation.key, arguments))
        self.runner.settle(run, operation.key)
        events = self.runner.new_events()
        outcome = recorded_outcome(run, events)
        if run.fatal is not None or outcome is None:
            reply = no_answer(run)
        elif run.error is not None:  # A model is shown a tool's error, so its text can leak.
            reply = Reply(None, f"{type(run.error).__name__}: {run.error}")
            reply.is_refused = isinstance(run.error, PermissionError)
        else:
            reply = _as_reply(outcome._data["output"])
        reply.events = events
        return reply

    @override
    def read(self, output: Any) -> Reply:
        return _as_reply(snapshot(output))


def _as_reply(result: Any) -> Reply:
    """Return a tool's result without the envelope that MCP or a framework puts around it."""
    is_error = False
    is_unread = any(isinstance(leaf, Unread) for _, leaf in leaves(result))
    if isinstance(result, dict) and "content" in result and result.keys() & {"isError", "is_error", "tool_call_id"}:
        is_error = bool(result.get("isError") or result.get("is_error") or result.get("status") == "error")
        result = result["content"]
    if isinstance(result, list) and result and all(map(_is_a_block_of_text, result)):
        texts = [opened(block["text"]) for block in result]
        result = texts[0] if len(texts) == 1 else texts
    body = opened(result)
    return Reply(None, body, has_worked=not is_error and not says_that_it_failed(body), is_unread=is_unread)


def _is_a_block_of_text(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "text" and "text" in item and "id" not in item
