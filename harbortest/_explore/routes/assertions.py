"""A harness's walks over routes and tools. Test runners hide these frames, so a failure points at the user's line."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, NoReturn, TypeAlias, TypeVar

from ..._arguments import seconds
from ..._checks.failure import Failure
from ..._identity import Identity
from ..._results.asserting import report
from ..trial.settings import Test
from .check import WalkCheck, WalkOptions
from .coverage import Coverage
from .http_service import HttpService
from .runner import Runner, on_a_thread
from .service import Service
from .tool_service import ToolService

T = TypeVar("T")
_MakeService: TypeAlias = Callable[[Runner], Service]

__unittest = True
__tracebackhide__ = True


class WalkAssertions(ABC):
    """The assertions of :class:`Harness` that try every route or every tool."""

    _fail: Callable[[str, object], NoReturn]

    @abstractmethod
    def _lend(self) -> Test:
        """Return this test's surroundings, for a check."""

    @abstractmethod
    def _must_be_awaited(self, coroutine: Coroutine[Any, Any, T], call: str) -> Coroutine[Any, Any, T]:
        """Return ``coroutine``, and fail the test if it ends with that never started."""

    def assert_routes_isolated(
        self,
        send: Callable[..., Any],
        sign_in: Callable[[Identity], Any],
        document: Mapping[str, Any] | str | None = "/openapi.json",
        *,
        scope: str = "user",
        skip: Iterable[str] = (),
        shared: Iterable[str] = (),
        examples: Mapping[str, Any] | None = None,
        allow_unreached: Iterable[str] = (),
        hosts: Iterable[str] = (),
        known: Iterable[str] | None = None,
        max_seconds: float | None = None,
        timeout: float | None = 30.0,
        replay: str | None = None,
        msg: object = None,
    ) -> Coverage:
        """Fail if any operation of a web service lets one caller read or change another's data.

        It also fails if an operation never works for the caller who owns the data. It writes and deletes, so give the
        service a database that can be thrown away.

        :param send: The ``request`` method of a client of httpx, requests or Starlette, or a function like it.
        :param sign_in: Makes the user that an :class:`Identity` names, and returns their headers.
        :param document: An OpenAPI 2 or 3 mapping, or the URL path to get it from. With ``None``, the keys of
            ``examples`` are the operations.
        :param scope: The boundary. ``"tenant"`` lets one tenant's users share, and ``"session"`` keeps one user's
            sessions apart.
        :param skip: Patterns, such as ``"* /admin/*"``, of operations that are never to be called.
        :param shared: Patterns of the writes that publish, and of those that others may use on what is published.
        :param examples: For an operation, values to send in the place of the generated ones.
        :param allow_unreached: Patterns of operations that need not work.
        :param hosts: The hosts beyond loopback that this process may connect to meanwhile.
        :param known: Operations that are known to fail. The check passes while they do, and fails once one doesn't.
        :param max_seconds: A budget of real time.
        :param timeout: Real seconds for each request.
        :param replay: Try only the operation that a failure named.
        """
        options = WalkOptions(scope, skip, shared, examples, allow_unreached, hosts, known, max_seconds, replay)
        return self._walk(
            "assertRoutesIsolated", lambda runner: HttpService(runner, send, sign_in, document), options, timeout, msg
        )

    def assert_routes_isolated_async(
        self,
        send: Callable[..., Any],
        sign_in: Callable[[Identity], Any],
        document: Mapping[str, Any] | str | None = "/openapi.json",
        *,
        scope: str = "user",
        skip: Iterable[str] = (),
        shared: Iterable[str] = (),
        examples: Mapping[str, Any] | None = None,
        allow_unreached: Iterable[str] = (),
        hosts: Iterable[str] = (),
        known: Iterable[str] | None = None,
        max_seconds: float | None = None,
        timeout: float | None = 30.0,
        replay: str | None = None,
        msg: object = None,
    ) -> Coroutine[Any, Any, Coverage]:
        """Do as ``assertRoutesIsolated`` does, on the test's own event loop. Await the result."""
        options = WalkOptions(scope, skip, shared, examples, allow_unreached, hosts, known, max_seconds, replay)
        name = "assertRoutesIsolatedAsync"
        walk = self._walk_async(
            name, lambda runner: HttpService(runner, send, sign_in, document), options, timeout, msg
        )
        return self._must_be_awaited(walk, name)

    def assert_tools_isolated(
        self,
        call: Callable[[Identity, str, dict[str, Any]], Any],
        tools: Iterable[Any],
        *,
        scope: str = "user",
        skip: Iterable[str] = (),
        shared: Iterable[str] = (),
        examples: Mapping[str, Any] | None = None,
        allow_unreached: Iterable[str] = (),
        hosts: Iterable[str] = (),
        known: Iterable[str] | None = None,
        max_seconds: float | None = None,
        timeout: float | None = 30.0,
        replay: str | None = None,
        msg: object = None,
    ) -> Coverage:
        """Fail if any tool lets one caller read or change another's data. A model can pass any id to a tool.

        The keywords are those of ``assertRoutesIsolated``, and their patterns match the names of tools.

        :param call: ``call(who, name, arguments)`` runs a tool for a caller, and returns or raises. It may be async.
        :param tools: Their definitions as MCP, OpenAI or Anthropic write them, or the tool objects of LangChain or
            OpenAI Agents, or Pydantic AI's tool definitions.
        """
        options = WalkOptions(scope, skip, shared, examples, allow_unreached, hosts, known, max_seconds, replay)
        return self._walk("assertToolsIsolated", lambda runner: ToolService(runner, call, tools), options, timeout, msg)

    def assert_tools_isolated_async(
        self,
        call: Callable[[Identity, str, dict[str, Any]], Any],
        tools: Iterable[Any],
        *,
        scope: str = "user",
        skip: Iterable[str] = (),
        shared: Iterable[str] = (),
        examples: Mapping[str, Any] | None = None,
        allow_unreached: Iterable[str] = (),
        hosts: Iterable[str] = (),
        known: Iterable[str] | None = None,
        max_seconds: float | None = None,
        timeout: float | None = 30.0,
        replay: str | None = None,
        msg: object = None,
    ) -> Coroutine[Any, Any, Coverage]:
        """Do as ``assertToolsIsolated`` does, on the test's own event loop. Await the result."""
        options = WalkOptions(scope, skip, shared, examples, allow_unreached, hosts, known, max_seconds, replay)
        name = "assertToolsIsolatedAsync"
        walk = self._walk_async(name, lambda runner: ToolService(runner, call, tools), options, timeout, msg)
        return self._must_be_awaited(walk, name)

    def _walk(
        self, name: str, make_service: _MakeService, options: WalkOptions, timeout: float | None, msg: object
    ) -> Coverage:
        runner = Runner(self._lend(), None, seconds("timeout", timeout))
        return self._conclude_walk(WalkCheck(name, make_service(runner), options).run(), msg)

    async def _walk_async(
        self, name: str, make_service: _MakeService, options: WalkOptions, timeout: float | None, msg: object
    ) -> Coverage:
        test = self._lend()
        runner = Runner(test, test.runtime.worker_for_this_loop(), seconds("timeout", timeout))
        return self._conclude_walk(await on_a_thread(runner, WalkCheck(name, make_service(runner), options).run), msg)

    def _conclude_walk(self, outcome: Coverage | Failure, msg: object) -> Coverage:
        if isinstance(outcome, Failure):
            report(outcome, msg, self._fail)
        assert isinstance(outcome, Coverage)
        return outcome
