"""A user's code, for ``mypy tests/typed_sample.py``. It is checked and never run."""

import unittest
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import assert_type

from harbortest import (
    EventLog,
    Exploration,
    HarborTestCase,
    Harness,
    Identity,
    Run,
    RunResult,
    ToolCatalog,
    any_order,
    called,
    canary,
    match,
    run_once,
    run_once_async,
)


def count(text: str) -> int:
    return len(text)


async def count_later(text: str) -> int:
    return len(text)


def words(text: str) -> Generator[str, None, None]:
    yield from text.split()


async def words_later(text: str) -> AsyncGenerator[str, None]:
    yield text


def letters(text: str) -> Iterator[str]:
    yield from text


async def letters_later(text: str) -> AsyncIterator[str]:
    yield text


class Desk:
    def run(self, text: str) -> bytes:
        return text.encode()


class AsyncDesk:
    async def run(self, text: str) -> bytes:
        return text.encode()


async def with_functions() -> None:
    assert_type(run_once(count, "hi"), RunResult[int])
    assert_type(run_once(count, "hi", virtual_time=True).output, int)
    assert_type(run_once(count_later, "hi").output, int)
    assert_type(run_once(words, "hi").output, list[str])
    assert_type(run_once(words_later, "hi").output, list[str])
    assert_type(run_once(letters, "hi").output, list[str])
    assert_type(run_once(letters_later, "hi").output, list[str])
    assert_type(run_once(Desk(), "hi").output, bytes)
    assert_type(run_once(AsyncDesk(), "hi").output, bytes)
    assert_type((await run_once_async(count, "hi")).output, int)
    assert_type((await run_once_async(count_later, "hi")).output, int)
    assert_type((await run_once_async(letters_later, "hi")).output, list[str])
    assert_type((await run_once_async(AsyncDesk(), "hi")).output, bytes)


async def with_a_harness(harness: Harness) -> None:
    assert_type(harness.run_once(count, "hi").output, int)
    assert_type(harness.run_once(count_later, "hi", timeout=5).output, int)
    assert_type(harness.run_once(words, "hi").output, list[str])
    assert_type(harness.run_once(Desk(), "hi").output, bytes)
    assert_type((await harness.run_once_async(count_later, "hi")).output, int)
    assert_type((await harness.run_once_async(words_later, "hi")).output, list[str])
    assert_type((await harness.run_once_async(AsyncDesk(), "hi")).output, bytes)


class DeskTests(HarborTestCase, unittest.IsolatedAsyncioTestCase):
    async def test_outputs(self) -> None:
        assert_type(self.runOnce(count, "hi").output, int)
        assert_type(self.runOnce(count_later, input="hi", check=False).output, int)
        assert_type(self.runOnce(words, "hi").output, list[str])
        assert_type(self.runOnce(Desk(), "hi").output, bytes)
        assert_type((await self.runOnceAsync(count_later, "hi")).output, int)
        assert_type((await self.runOnceAsync(words_later, "hi")).output, list[str])
        assert_type((await self.runOnceAsync(AsyncDesk(), "hi")).output, bytes)

    def test_checks(self) -> None:
        assert_type(self.catalog, ToolCatalog)
        assert_type(self.event_log, EventLog)
        self.watch(count, errors={"transient": OSError})
        self.simulateFailure("count", "transient", 2, lose_reply=True)
        with self.actingAs(Identity("acme", 7, "s1")) as run:
            assert_type(run, Run)
            run.output = count("hi")
        self.assertSequence(self.runOnce(count, "hi"), ["run.started", any_order(called("count"), match("a", b=1))])
        self.assertNoLeaks(scope="tenant")
        assert_type(self.assertIsolated(Desk, lambda who: f"I am {canary(who)}"), Exploration)
        assert_type(self.assertSurvivesFaults(lambda: self.runOnce(count, "hi"), depth=2), Exploration)

    async def test_mistakes(self) -> None:
        """Strict mypy reports an ignore that isn't needed, so each of these lines must be an error."""
        run_once("count", "hi")  # type: ignore[call-overload]
        self.runOnce(count, "hi", time_out=5)  # type: ignore[call-overload]
        await self.runOnceAsync(count, "hi", virtual_time=True)  # type: ignore[call-overload]
        self.runOnceAsync(count, "hi")  # type: ignore[unused-coroutine]
