import asyncio
import contextvars
import functools
import threading
import traceback
import types
import unittest
from unittest import mock

from ulid import ULID

from harbortest import (
    BusClosedError,
    EventBus,
    Identity,
    IdentityIncompleteError,
    InvalidAgentError,
    StackConstructionError,
    current_run,
    emit,
    run_once,
    run_once_async,
)

from ..support import ANN, BOB

variable = contextvars.ContextVar("variable", default="unset")


async def shout(text):
    await asyncio.sleep(0)
    return text.upper()


async def spell(text):
    for letter in text:
        yield letter


class Desk:
    def run(self, text):
        return text.upper()


def crash(_):
    emit("step")
    raise KeyError("lost")


AGENTS = {
    "function": (lambda text: text.upper(), "HI"),
    "C function": (str.upper, "HI"),
    "C function with no signature": (max, "i"),
    "async": (shout, "HI"),
    "lambda around async": (lambda text: shout(text), "HI"),
    "partial": (functools.partial(shout), "HI"),
    "object": (Desk(), "HI"),
    "namespace": (types.SimpleNamespace(run=shout), "HI"),
    "mock": (mock.Mock(return_value="HI"), "HI"),
    "async mock": (mock.AsyncMock(return_value="HI"), "HI"),
    "generator": (lambda text: (letter for letter in text), ["h", "i"]),
    "async generator": (spell, ["h", "i"]),
}


class RunOnceTests(unittest.TestCase):
    def test_every_kind_of_agent_runs_on_a_worker_or_inline(self):
        for name, (agent, expected) in AGENTS.items():
            for inline in False, True:
                with self.subTest(name, inline=inline):
                    output, log, error = run_once(agent, "hi", inline=inline)
                    self.assertEqual((output, error), (expected, None))
                    self.assertEqual([e.type for e in log], ["audit.admin_scope_used", "run.started", "run.completed"])
                    self.assertEqual(log[-1].payload, {"output": expected, "unfinished": []})

    def test_the_worker_is_a_fresh_daemon_that_is_gone_afterwards(self):
        first, second = (run_once(lambda _: threading.current_thread()).output for _ in range(2))
        self.assertEqual((first is second, first.daemon, first.is_alive()), (False, True, False))
        self.assertIs(run_once(lambda _: threading.current_thread(), inline=True).output, threading.current_thread())

    def test_the_agent_has_a_copy_of_the_callers_context(self):
        self.addCleanup(variable.reset, variable.set("caller"))
        for inline in False, True:
            self.assertEqual(run_once(variable.set, "agent", inline=inline).output.old_value, "caller")
        self.assertEqual(variable.get(), "caller")

    def test_a_sync_agent_may_start_its_own_loop(self):
        self.assertEqual(run_once(lambda text: asyncio.run(shout(text)), "hi").output, "HI")

    def test_the_defaults_are_a_fixed_identity_and_a_new_ulid(self):
        result = run_once(repr)
        self.assertEqual(result.identity, Identity(*["harbortest"] * 3))
        self.assertEqual(str(ULID.from_str(result.run_id)), result.run_id)
        self.assertNotEqual(run_once(repr).run_id, result.run_id)
        self.assertIn("completed, 3 events", repr(result))

    def test_a_crash_keeps_its_traceback_and_the_log(self):
        try:
            run_once(crash)
        except KeyError as error:
            self.assertRegex("".join(traceback.format_exception(error)), r"(?s)in crash\n.*step.*run\.failed")
        else:
            self.fail("the error was not raised")
        result = run_once(crash, check=False)
        self.assertEqual((result.output, type(result.error)), (None, KeyError))
        self.assertEqual([event.type for event in result.log[1:]], ["run.started", "step", "run.failed"])

    def test_an_exception_raised_by_many_runs_has_one_timeline(self):
        agent = mock.Mock(side_effect=(error := KeyError()))
        for _ in range(2):
            self.assertRaises(KeyError, run_once, agent)
        self.assertEqual(len(error.__notes__), 1)

    def test_skips_interrupts_and_exits_always_propagate(self):
        for kind in unittest.SkipTest, KeyboardInterrupt, SystemExit:
            for make in mock.Mock, mock.AsyncMock:
                with self.subTest(kind=kind, make=make), self.assertRaises(kind):
                    run_once(make(side_effect=kind("why")), check=False)

    def test_a_callers_bus_stays_open_and_its_log_holds_other_runs_too(self):
        bus = EventBus()
        result = run_once(lambda _: run_once(repr, identity=BOB, bus=bus), identity=ANN, bus=bus, redactor=lambda _: {})
        self.assertEqual({event.identity for event in result.log}, {None, ANN, BOB})
        self.assertEqual(result.log[1].payload, {"input": None})
        bus.publish("later")
        self.assertEqual(result.log[-1].type, "run.completed")

    def test_its_own_bus_has_the_redactor_and_is_closed(self):
        result = run_once(lambda _: current_run().bus, redactor=lambda _: {"all": "gone"})
        self.assertEqual(result.log[1].payload, {"all": "gone"})
        self.assertRaises(BusClosedError, result.output.publish, "later")

    def test_a_bus_closed_under_the_run_is_an_error(self):
        self.assertRaises(BusClosedError, run_once, lambda _: current_run().bus.close(), check=False)

    def test_what_an_async_agent_leaves_behind_is_cleaned_up(self):
        async def agent(_):
            await anext(stream := spell("ab"))
            return stream, asyncio.create_task(asyncio.sleep(3600)), await asyncio.to_thread(threading.current_thread)

        stream, task, thread = run_once(agent).output
        thread.join()
        self.assertEqual((stream.ag_frame, task.cancelled()), (None, True))

    def test_bad_input_names_the_cause_and_the_remedy(self):
        (closed := EventBus()).close()
        for agent, options, kind, message in [
            (None, {}, InvalidAgentError, "not NoneType.*lambda"),
            (Desk, {}, InvalidAgentError, "Pass an instance"),
            (shout("a"), {}, InvalidAgentError, "not the result of calling it"),
            (lambda: 1, {}, InvalidAgentError, "takes one argument"),
            (lambda text, *, tenant: 1, {"check": False}, InvalidAgentError, "'tenant'"),
            (repr, {"identity": ("t", "", "s")}, IdentityIncompleteError, "user_id is empty"),
            (repr, {"run_id": " "}, ValueError, "Leave it out"),
            (repr, {"bus": closed}, BusClosedError, "Pass an open EventBus"),
            (repr, {"bus": "bus"}, StackConstructionError, "bus must be"),
            (repr, {"catalog": {}}, StackConstructionError, "catalog must be"),
            (repr, {"redactor": 1}, StackConstructionError, "redactor"),
            (repr, {"limits": 1}, StackConstructionError, "limits must be"),
            (repr, {"timeout": "1"}, TypeError, "seconds"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(kind, message):
                run_once(agent, **options)


class RunOnceAsyncTests(unittest.IsolatedAsyncioTestCase):
    async def test_every_kind_of_agent_runs(self):
        for name, (agent, expected) in AGENTS.items():
            with self.subTest(name):
                self.assertEqual((await run_once_async(agent, "hi")).output, expected)

    async def test_runs_share_the_callers_loop_and_keep_their_identities(self):
        gate = asyncio.Barrier(2)

        async def agent(_):
            await gate.wait()
            return current_run().identity, asyncio.get_running_loop()

        results = await asyncio.gather(*(run_once_async(agent, identity=who) for who in (ANN, BOB)))
        self.assertEqual([each.output for each in results], [(who, asyncio.get_running_loop()) for who in (ANN, BOB)])

    async def test_cancelling_the_caller_cancels_the_agent(self):
        started = asyncio.Future()

        async def agent(_):
            started.set_result(asyncio.current_task())
            await asyncio.Future()

        caller = asyncio.create_task(run_once_async(agent))
        task = await started
        caller.cancel()
        await asyncio.wait([caller, task])
        self.assertTrue(caller.cancelled())

    async def test_an_inline_async_agent_inside_a_loop_is_refused(self):
        with self.assertRaisesRegex(InvalidAgentError, "run_once_async"):
            run_once(shout, "hi", inline=True, check=False)
