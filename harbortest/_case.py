"""The ``unittest`` face of a :class:`Harness`."""

import functools
import inspect
import unittest
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar, cast

from typing_extensions import override

from . import _patches
from ._harness import Harness

T = TypeVar("T")

_RUN_ASYNC_TESTS = ("unittest.async_case", "django.", "twisted.", "tornado.", "aiounittest", "asynctest")


class _State:
    """All that a test holds of the kit. Django's parallel runner pickles tests, so it pickles to a stub."""

    harness: Harness | None = None
    outcome: object = None

    def release(self) -> None:
        try:
            if self.harness is not None:
                self.harness.__exit__(None, None, None)
        finally:
            _patches.restore_uncovered()  # Cleanups that ran since tearDown may have uncovered some.
            if self.harness is not None:
                vars(self.harness).pop("_fail", None)  # It refers to the test.

    def __reduce__(self) -> tuple[Any, ...]:
        return _State, ()


def _harness_of(case: "HarborTestCase", *, for_new_test: bool = False) -> Harness:
    """Open the harness at its first use, so that nothing depends on ``setUp`` being reached."""
    state: _State = vars(case).get("_harbortest") or vars(case).setdefault("_harbortest", _State())
    outcome = getattr(case, "_outcome", None)  # A new one means that this test object is being run again.
    is_new_test = for_new_test or (outcome is not None and outcome is not state.outcome)
    if state.harness is None or (is_new_test and not state.harness._is_open):
        harness = case.makeHarness()
        if not isinstance(harness, Harness):
            raise TypeError(f"makeHarness must return a Harness, not {type(harness).__name__}.")
        harness._fail = functools.partial(_fail, case)
        state.harness, state.outcome = harness.__enter__(), outcome
        case.addCleanup(state.release)
    return state.harness


def _fail(case: unittest.TestCase, text: str, msg: object) -> NoReturn:
    __tracebackhide__ = True
    case.fail(case._formatMessage(msg, text))  # type: ignore[arg-type]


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
    simulateFailure = _FromHarness(lambda harness: harness.simulate_failure)
    runOnce = _FromHarness(lambda harness: harness.run_once)
    runOnceAsync = _FromHarness(lambda harness: harness.run_once_async)
    actingAs = _FromHarness(lambda harness: harness.acting_as)
    assertSequence = _FromHarness(lambda harness: harness.assert_sequence)
    assertEventCount = _FromHarness(lambda harness: harness.assert_event_count)
    assertNoLeaks = _FromHarness(lambda harness: harness.assert_no_leaks)
    assertIsolated = _FromHarness(lambda harness: harness.assert_isolated)
    assertSurvivesFaults = _FromHarness(lambda harness: harness.assert_survives_faults)

    def __init__(self, methodName: str = "runTest", *args: Any, **kwargs: Any) -> None:
        super().__init__(methodName, *args, **kwargs)
        test = getattr(self, methodName, None)
        can_await = any(base.__module__.startswith(_RUN_ASYNC_TESTS) for base in type(self).__mro__)
        if not can_await and inspect.iscoroutinefunction(test):

            @functools.wraps(test)
            def refuse(*args: object, **kwargs: object) -> None:
                raise TypeError(
                    f"{methodName} is async, and a plain TestCase would pass it without running it. Also inherit "
                    "from unittest.IsolatedAsyncioTestCase, or make the test sync: runOnce runs async agents."
                )

            setattr(self, methodName, refuse)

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
        try:
            super().tearDown()
        finally:
            _harness_of(self).__exit__(None, None, None)
