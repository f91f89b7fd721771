"""Callers are also paused at an await on a mock, and at the lines under a handler's own ``asyncio.run``."""

import asyncio
import importlib.util
import pathlib
import tempfile
from unittest import mock

from tests.explore.support import IsolationCase, replay_in
from tests.support import failure_of


class Desk:
    def __init__(self, is_buggy):
        self.is_buggy = is_buggy
        self.model = mock.AsyncMock(return_value="Hello.")

    async def ask_model(self, text):
        self.text = text
        greeting = await self.model()
        return f"{greeting} {self.text if self.is_buggy else text}"

    async def stream_from_model(self, text):
        self.text = text
        self.model.__aiter__.return_value = ["Hello", "."]
        words = [word async for word in self.model]
        return f"{words} {self.text if self.is_buggy else text}"

    async def never_suspend(self, text):
        self.text = text
        return self.text if self.is_buggy else text

    def handle(self, text):
        return asyncio.run(self.never_suspend(text))


class AsyncMockTests(IsolationCase):
    def test_a_race_around_an_unwatched_mock_is_found(self):
        self.assertFails(r"reached.*at the await on test_hidden_pauses.py:\d+", lambda: Desk(True).ask_model)

    def test_a_race_around_a_mocked_stream_is_found_and_its_repair_passes(self):
        self.assertFails("reached", lambda: Desk(True).stream_from_model, families="interleaved")
        self.assertTrue(self.assertIsolated(lambda: Desk(False).stream_from_model, families="interleaved").complete)

    def test_the_repair_passes_and_was_cancelled_there_too(self):
        result = self.assertIsolated(lambda: Desk(False).ask_model, scope="tenant")
        self.assertTrue(result.complete and result.by_family["interleaved"] and result.by_family["cancelled"])


class OwnLoopTests(IsolationCase):
    def test_a_race_under_a_loop_for_each_request_is_found(self):
        self.assertFails("reached.*between_lines", lambda: Desk(True).handle)

    def test_the_repair_passes(self):
        self.assertTrue(self.assertIsolated(lambda: Desk(False).handle, scope="tenant").complete)

    def test_the_same_lines_on_one_shared_loop_are_no_race(self):
        self.assertTrue(self.assertIsolated(lambda: Desk(True).never_suspend, scope="tenant").complete)


RACE = """\
class Desk:
    def answer(self, text):
        self.current = text
        return self.current
"""


class EditedCodeTests(IsolationCase):
    def load(self, source):
        path = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), "desk.py")
        path.write_text(source)
        spec = importlib.util.spec_from_file_location("desk", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return lambda: module.Desk().answer

    def test_a_replay_finds_its_line_after_an_edit_and_fails_once_that_line_is_gone(self):
        replay = replay_in(failure_of(self.assertIsolated, self.load(RACE), families="between_lines"))
        moved = "import os\n\n" + RACE.replace(
            "        self.current =", "        text = text.strip()\n        self.current ="
        )
        self.assertFails("reached.*before desk.py:7", self.load(moved), replay=replay)
        self.assertFails("no longer fits", self.load(RACE.replace("return self.current", "return text")), replay=replay)
