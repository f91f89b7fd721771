"""A call made in B's run may hold A's data only if it works for A alone, or the test allows it."""

import functools
import operator
import queue
import threading

from harbortest import call_tool, canary, emit, match
from tests.corpus.agents import shared_state
from tests.corpus.parts import ids, me
from tests.explore.isolation.support import SharedStateCase, amodel, model, save, send, sign_in
from tests.explore.support import IsolationCase
from tests.support import failure_of


class HousekeepingTests(SharedStateCase):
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

    def spilling(self, spill):

        async def answer(state, text):
            state[ids()] = text
            save(key=ids(), value=text) if spill is save else None
            if len(state) > 2:
                oldest = next(iter(state))
                spill(key=oldest, value=state.pop(oldest))
            return await amodel(text)

        return answer

    def test_a_visit_that_leaves_early_gives_no_room_for_anothers_call(self):
        def chat(who):
            for _ in range(12):
                yield canary(who)

        def answer(state, text):
            history = state.setdefault(ids(), [])
            history.append(text)
            if len(history) > 10:
                history = state.setdefault("overflow", history)
            return send(text=history[-1])

        self.leaks(answer, chat, families="in_turn")

    def test_a_cache_may_spill_also_under_lookalike_ids(self):
        self.passes(self.spilling(send))

    def test_a_module_level_cache_may_spill_the_callers_of_earlier_trials(self):
        for size in (1, 5):
            live = {}

            async def answer(state, text, live=live, size=size):
                live[ids()] = text
                if len(live) > size:
                    send(key=(oldest := next(iter(live))), value=live.pop(oldest))
                return await amodel(text)

            with self.subTest(size):
                self.passes(answer, families=["in_turn", "interleaved"])

    def test_a_queue_may_write_behind_for_a_caller_with_an_empty_id(self):
        async def answer(state, text):
            waiting = state.setdefault("waiting", [])
            waiting.append((ids(), text))
            for key, value in [waiting.pop() for _ in range(3)] if len(waiting) == 3 else ():
                save(key=key, value=value)
            return await amodel(text)

        self.passes(answer, families=["lookalike_ids"])

    def test_an_evicted_token_may_be_revoked_in_anothers_run(self):
        async def answer(state, text):
            if len(state) > 2:
                send(revoke=state.pop(next(iter(state))))
            state[me().tenant_id] = token = sign_in(me().tenant_id)
            return save(text=text, token=token)

        self.passes(answer, scope="tenant")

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


class AllowedSharingTests(IsolationCase):
    def test_callers_may_share_within_the_scope(self):
        build = shared_state.memory_kept_by_user_but_not_by_session
        self.assertTrue(self.explore(build, False, scope="USER").complete)
        self.assertIn("they differ in session only", failure_of(self.explore, build, False))

    def test_an_event_that_is_ignored_may_hold_everyones_data(self):
        def build():
            seen = []
            return lambda text: seen.append(text) or emit("audit.batch", rows=seen) or text

        self.assertIn("audit.batch", failure_of(self.explore, build))
        self.assertTrue(self.explore(build, ignore=[match("audit.batch")], scope="tenant").complete)
