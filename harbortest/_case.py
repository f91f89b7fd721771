"""The ``unittest`` face of a :class:`Harness`."""

import functools
import inspect
import unittest
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar, cast

from typing_extensions import override

from . import _patches
from ._harness import Harness
from ._results.asserting import raise_assertion

T = TypeVar("T")

_RUN_ASYNC_TESTS = ("unittest.async_case", "django.", "twisted.", "tornado.", "aiounittest", "asynctest")


class _State:
    """All that a test holds of the kit. Django's parallel runner pickles tests, so it pickles to a stub."""

    harness: Harness | None = None
    outcome: object = None

    def close(self) -> None:
        """Close the harness. A test that was skipped, or has failed as expected, isn't verified."""
        __tracebackhide__ = True
        skipped = getattr(getattr(self.outcome, "result", None), "skipped", None)
        was_cut_short = getattr(self.outcome, "expectedFailure", None) or (
            isinstance(skipped, list) and any(vars(test).get("_harbortest") is self for test, _ in skipped[-1:])
        )
        if self.harness is not None:
            self.harness.__exit__(unittest.SkipTest if was_cut_short else None)

    def release(self) -> None:
        __tracebackhide__ = True
        try:
            self.close()
        finally:
            _patches.restore_buried()  # Cleanups that ran since tearDown may have uncovered some.
            if self.harness is not None:
                self.harness._fail, self.harness._open_late = raise_assertion, bool  # They refer to the test.

    def __reduce__(self) -> tuple[Any, ...]:
        return _State, ()


def _state_of(case: unittest.TestCase) -> _State:
    state: _State = vars(case).get("_harbortest") or vars(case).setdefault("_harbortest", _State())
    return state


def _harness_of(case: "HarborTestCase", *, for_new_test: bool = False) -> Harness:
    """Make the harness at its first use, so that nothing depends on ``setUp`` being reached."""
    state = _state_of(case)
    outcome = getattr(case, "_outcome", None)  # A new one means that this test object is being run again.
    is_new_test = for_new_test or (outcome is not None and outcome is not state.outcome)
    if state.harness is None or (is_new_test and state.harness._test.is_closed):
        harness = case.makeHarness()
        if not isinstance(harness, Harness):
            raise TypeError(f"makeHarness must return a Harness, not {type(harness).__name__}.")
        if harness._is_open or harness._test.is_closed:
            raise TypeError("makeHarness must return a new Harness, and leave the opening of it to the test.")
        harness._fail = functools.partial(_fail, case)
        harness._open_late = functools.partial(_open, case, state, harness)
        state.harness = harness
    if is_new_test:  # Otherwise a collector or a debugger may only be looking, and nothing would close it.
        state.outcome = outcome
        state.harness._open_late()
    return state.harness


def _open(case: unittest.TestCase, state: _State, harness: Harness) -> bool:
    if not harness._is_open and not harness._test.is_closed:
        harness.__enter__()
        case.addCleanup(state.release)
    return harness._is_open


def _fail(case: unittest.TestCase, text: str, msg: object) -> NoReturn:
    __tracebackhide__ = True
    case.fail(case._formatMessage(msg, text))  # type: ignore[arg-type]


def _looks_async(test: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(test) or (hasattr(test, "__wrapped__") and _looks_async(test.__wrapped__))


def _can_await(kind: Any) -> bool:
    runs_its_own_way = kind._callTestMethod is not vars(unittest.TestCase)["_callTestMethod"]
    return runs_its_own_way or any(base.__module__.startswith(_RUN_ASYNC_TESTS) for base in kind.__mro__)


def _refusing(test: Callable[..., Any]) -> Callable[..., None]:
    """Return a test that fails if it gives a coroutine, as it does unless a decorator runs that."""

    @functools.wraps(test)
    def refuse(*args: object, **kwargs: object) -> None:
        if inspect.iscoroutine(coroutine := test(*args, **kwargs)):
            coroutine.close()
            raise TypeError(
                f"{test.__name__} is async, and a plain TestCase would pass it without running it. Also inherit "
                "from unittest.IsolatedAsyncioTestCase, or make the test sync: runOnce runs async agents."
            )

    return refuse


class _FromHarness(Generic[T]):
    """Gives the harness's attribute or bound method. A legacy class can still assign over it."""

    def __init__(self, pick: Callable[[Harness], T]) -> None:
        self._pick = pick

    def __get__(self, case: "HarborTestCase | None", owner: type | None = None) -> T:
        if case is not None:
            return self._pick(_harness_of(case))
        try:
            method: Any = self._pick(cast("Harness", Harness))
        except AttributeError:
            return cast("T", self)

        @functools.wraps(method)
        def unbound(case: HarborTestCase, /, *args: Any, **kwargs: Any) -> Any:
            return method(_harness_of(case), *args, **kwargs)

        return cast("T", unbound)


class HarborTestCase(unittest.TestCase):
    """A ``TestCase`` with a :class:`Harness`, whose methods it has in camelCase.

    It mixes with any ``TestCase`` subclass in either order, also one whose ``setUp`` or
    ``tearDown`` skips ``super()``. Assertions honour ``longMessage`` and ``failureException``.
    """

    bus = _FromHarness(lambda harness: harness.bus)
    catalog = _FromHarness(lambda harness: harness.catalog)
    injector = _FromHarness(lambda harness: harness.injector)
    event_log = _FromHarness(lambda harness: harness.event_log)
    watch = _FromHarness(lambda harness: harness.watch)
    watchHttp = _FromHarness(lambda harness: harness.watch_http)
    simulateFailure = _FromHarness(lambda harness: harness.simulate_failure)
    runOnce = _FromHarness(lambda harness: harness.run_once)
    runOnceAsync = _FromHarness(lambda harness: harness.run_once_async)
    actingAs = _FromHarness(lambda harness: harness.acting_as)
    assertSequence = _FromHarness(lambda harness: harness.assert_sequence)
    assertEventCount = _FromHarness(lambda harness: harness.assert_event_count)
    assertNoLeaks = _FromHarness(lambda harness: harness.assert_no_leaks)
    assertIsolated = _FromHarness(lambda harness: harness.assert_isolated)
    assertIsolatedAsync = _FromHarness(lambda harness: harness.assert_isolated_async)
    assertRecovers = _FromHarness(lambda harness: harness.assert_recovers)
    assertRecoversAsync = _FromHarness(lambda harness: harness.assert_recovers_async)
    assertSurvivesFaultsAsync = _FromHarness(lambda harness: harness.assert_survives_faults_async)
    assertSurvivesFaults = _FromHarness(lambda harness: harness.assert_survives_faults)
    assertRoutesIsolated = _FromHarness(lambda harness: harness.assert_routes_isolated)
    assertRoutesIsolatedAsync = _FromHarness(lambda harness: harness.assert_routes_isolated_async)
    assertToolsIsolated = _FromHarness(lambda harness: harness.assert_tools_isolated)
    assertToolsIsolatedAsync = _FromHarness(lambda harness: harness.assert_tools_isolated_async)

    def __init__(self, methodName: str = "runTest", *args: Any, **kwargs: Any) -> None:
        super().__init__(methodName, *args, **kwargs)
        test = getattr(self, methodName, None)
        if test and _looks_async(test) and not _can_await(type(self)):
            setattr(self, methodName, _refusing(test))

    def makeHarness(self) -> Harness:
        """Return a new :class:`Harness` for this test. Override it to set a redactor, a catalog or limits."""
        return Harness()

    @override
    def setUp(self) -> None:
        """Open the harness."""
        _harness_of(self, for_new_test=True)
        super().setUp()

    @override
    def tearDown(self) -> None:
        """Close the harness, and fail if anything ran and a required fault never fired."""
        __tracebackhide__ = True
        try:
            super().tearDown()
        finally:
            _state_of(self).close()
