"""Bugs that look much like something that an exploration excuses, each beside the code that is excused."""

import asyncio
import contextlib
import functools
import itertools
import operator
import queue
import threading
import time

from harbortest import call_tool, canary, match
from tests.explore.leaky_agents import me
from tests.explore.test_evidence import Busy, EvidenceCase, response
from tests.explore.test_near_misses import Case, ids, model, quota, save, send
from tests.explore.test_sweep import SweepCase, retry
from tests.support import ANN, BOB, failure_of

STRANGERS = {"identities": [ANN, BOB]}
"""They share no id, so neither may be refused for having the other's."""


def for_all_but_the_first(answer):
    """Return a ``make_agent`` whose agent serves its first caller, and leaves the others to ``answer``."""

    def make_agent():
        state = {}
        return lambda text: text if state.setdefault("first", me()) == me() else answer(text)

    return make_agent


class BrokenRunTests(EvidenceCase):
    def test_a_wait_is_no_excuse_when_nobody_is_paused(self):
        def wait_in_vain(text):
            time.sleep(0.01)
            raise Busy

        self.assertFails("Busy", for_all_but_the_first(wait_in_vain), families="in_turn", **STRANGERS)

    def test_a_call_that_it_never_makes_alone_is_no_wait_for_another(self):
        def make_agent():
            slot = threading.Lock()

            def agent(text):
                if not slot.acquire(blocking=False):
                    call_tool("letters", "busy").close()
                    raise Busy
                try:
                    return call_tool("echo", text)
                finally:
                    slot.release()

            return agent

        self.assertFails("Busy", make_agent, families="interleaved", **STRANGERS)

    def test_a_users_second_session_shares_their_id_by_right_and_must_be_served(self):
        def make_agent():
            sessions = {}

            def agent(text):
                if sessions.setdefault((me().tenant_id, me().user_id), me()) != me():
                    raise Busy
                return text

            return agent

        self.assertFails("Busy", make_agent, scope="session", families="in_turn")

    def test_of_the_refusals_in_company_only_a_429_is_excused(self):
        def refusing(status):
            return for_all_but_the_first(lambda text: response(status, text))

        self.assertGreater(self.assertIsolated(refusing(429), families="in_turn", **STRANGERS).excused, 0)
        self.assertFails("answered 403", refusing(403), families="in_turn", **STRANGERS)

    def test_of_the_errors_that_do_not_recur_only_a_timeout_is_excused(self):
        def raising_once(error):
            errors = [error]

            def answer(text):
                if errors:
                    raise errors.pop()
                return text

            return for_all_but_the_first(answer)

        self.assertGreater(self.assertIsolated(raising_once(TimeoutError), families="in_turn", **STRANGERS).excused, 0)
        self.assertFails("Busy", raising_once(Busy), families="in_turn", **STRANGERS)

    def test_an_error_that_needs_a_race_between_lines_is_not_excused(self):
        def make_agent():
            state = {}

            def agent(text):
                state["busy"] = True
                del state["busy"]
                return text

            return agent

        self.assertFails("KeyError", make_agent, families="between_lines", **STRANGERS)

    def with_deadline(self, when_late):
        """``when_late(had_company)`` is called if a pause has made the agent miss its deadline."""

        def make_agent():
            state = {}

            async def agent(text):
                state["last"] = me()
                try:
                    async with asyncio.timeout(15):
                        await asyncio.sleep(10)
                        return await call_tool("echo_async", text)
                except TimeoutError:
                    raise when_late(state["last"] != me()) from None

            return agent

        return make_agent

    def test_a_caller_who_is_made_late_may_give_up_but_not_crash(self):
        options = {"families": "interleaved", **STRANGERS}
        self.assertGreater(self.assertIsolated(self.with_deadline(lambda _: Busy), **options).excused, 0)
        self.assertFails("AttributeError", self.with_deadline(lambda _: AttributeError), **options)

    def test_a_caller_who_is_made_late_must_fail_as_it_would_alone(self):
        make_agent = self.with_deadline(lambda had_company: PermissionError if had_company else Busy)
        self.assertFails("PermissionError", make_agent, families="interleaved", **STRANGERS)


class ConversationTests(EvidenceCase):
    @staticmethod
    def conversation(who):
        reply = yield canary(who)
        yield reply.upper()

    def test_a_reply_that_only_company_makes_unusable_is_the_tests_error(self):
        with self.assertRaisesRegex(AttributeError, "upper"):
            self.assertIsolated(
                for_all_but_the_first(lambda text: None), self.conversation, families="in_turn", **STRANGERS
            )

    def test_the_caller_whose_ids_are_borrowed_must_be_served(self):
        served = set()

        def agent(text):
            served.add(me())
            if len(served) > 2:  # Two are alone first.
                raise Busy
            return text

        self.assertFails(
            "Busy.*borrowed_ids", lambda: agent, make_input=self.conversation, scope="tenant", families="borrowed_ids"
        )


class ForeignValueTests(Case):
    def test_an_evicted_session_may_be_spilled_but_not_under_the_callers_key(self):
        def spilling(is_correct):
            def answer(state, text):
                state[ids()] = text
                if len(state) > 1:
                    oldest = next(iter(state))
                    save(key=oldest if is_correct else ids(), evicted=oldest, value=state.pop(oldest))
                return model(text)

            return answer

        self.passes(spilling(True), families="in_turn")
        self.leaks(spilling(False), families="in_turn")

    def test_a_number_is_not_taken_for_a_time(self):
        def limited(key):
            return lambda state, text: send(text=text, limit=state.setdefault(key(), quota(me().tenant_id)))

        self.passes(limited(lambda: me().tenant_id), scope="tenant", families="in_turn")
        self.leaks(limited(lambda: "all"), scope="tenant", families="in_turn")

    def test_what_an_ignored_result_held_may_not_be_passed_on(self):
        self.catalog.register(lambda: dict(rows), name="load_all")
        rows = {}

        def replying(pick):
            def answer(state, text):
                rows[me()] = text
                return pick(call_tool("load_all"))

            return answer

        options = {"ignore": match("tool.completed", tool="load_all"), "families": "in_turn"}
        self.passes(replying(lambda loaded: loaded[me()]), **options)
        self.leaks(replying(lambda loaded: list(loaded.values())), **options)

    def test_a_run_may_not_fetch_anothers_data_even_if_it_drops_it(self):
        self.catalog.register(lambda: rows.copy(), name="load_all")
        rows = []

        def answer(run, state, text):
            rows[:] = [state.setdefault("first", text)]
            run(lambda: call_tool("load_all"))
            return text

        def in_a_thread_of_its_own(function):
            thread = threading.Thread(target=function)
            thread.start()
            thread.join()

        for run in operator.call, in_a_thread_of_its_own:
            with self.subTest(run.__name__):
                self.leaks(functools.partial(answer, run), families="in_turn")

    def test_a_worker_may_send_each_job_once_but_not_again_in_the_next_callers_turn(self):
        def make_agent(repeats):
            jobs = queue.Queue()

            def serve():
                last = None
                for job in iter(jobs.get, None):
                    if repeats and last and last["key"] != job["key"]:
                        send(**last)
                    send(**(last := job))
                    jobs.task_done()

            def agent(text):
                jobs.put({"key": ids(), "text": text})
                jobs.join()
                return text

            threading.Thread(target=serve).start()
            yield agent
            jobs.put(None)

        self.assertIsolated(functools.partial(make_agent, False), families="in_turn")
        message = failure_of(self.assertIsolated, functools.partial(make_agent, True), replay="in_turn/tenant/A/B")
        self.assertIn("<-- leak", message)


class SweepTests(SweepCase):
    def test_a_call_in_the_background_by_design_does_not_excuse_an_abandoned_one(self):
        for name in ("audit", "export", "notify"):
            self.catalog.register(asyncio.sleep, name=name)
        background = []

        async def agent(others):
            background.append(asyncio.create_task(call_tool("audit", 10)))
            await asyncio.gather(*(call_tool(name, 5) for name in others), call_tool("notify", 1))

        self.assertSurvivesFaults(lambda: self.runOnce(agent, [], check=False), tools="notify")
        message = failure_of(
            self.assertSurvivesFaults, lambda: self.runOnce(agent, ["export"], check=False), tools="notify"
        )
        self.assertIn("left export in flight", message)

    def test_a_call_that_outlasts_the_scenario_is_left_in_flight_even_with_no_fault(self):
        self.catalog.register(asyncio.sleep, name="audit")
        background = []

        async def agent(_):
            background.append(asyncio.create_task(call_tool("audit", 600)))
            await asyncio.sleep(1)

        message = failure_of(self.assertSurvivesFaults, self.scenario_of(agent))
        self.assertIn("left audit in flight with no fault", message)

    def test_a_second_fault_that_is_never_reached_clears_complete(self):
        def falling_back(times):
            fallbacks = itertools.count()

            def agent(_):
                if retry([0], call_tool, "get_order", 1) is None and next(fallbacks) < times:
                    with contextlib.suppress(Exception):
                        call_tool("refund", "key")

            return self.scenario_of(agent)

        self.assertTrue(self.assertSurvivesFaults(falling_back(100), depth=2, errors="5xx").complete)
        self.assertFalse(self.assertSurvivesFaults(falling_back(1), depth=2, errors="5xx").complete)
