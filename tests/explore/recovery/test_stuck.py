"""Once a fault is over, nothing is stuck or poisoned."""

import asyncio
import itertools
import random
import threading
import time
from collections import Counter
from contextlib import suppress

from harbortest import call_tool
from tests.corpus.parts import me
from tests.explore.recovery.support import RecoveryCase, ask, or_else
from tests.explore.support import Busy, replay_in, response


def with_breaker(seconds, frees_probe=True, state=None):
    """After three failures the agent refuses for ``seconds``, and then lets one probe through."""

    def make_agent():
        breaker = {"failures": 0, "until": 0, "is_probing": False} if state is None else state

        def agent(text):
            if breaker["is_probing"] or time.monotonic() < breaker["until"]:
                raise Busy
            breaker["is_probing"] = breaker["failures"] >= 3
            try:
                hits = call_tool("search", text)
            except ValueError:  # A rejection says nothing of the server's health.
                breaker["is_probing"] &= not frees_probe
                raise
            except Exception:
                breaker.update(failures=breaker["failures"] + 1, is_probing=False)
                if breaker["failures"] >= 3:
                    breaker["until"] = time.monotonic() + seconds
                raise
            breaker.update(failures=0, is_probing=False)
            return hits

        return agent

    return make_agent


def with_cache(fallback, key=lambda: None, use=lambda hits: hits):
    def make_agent():
        cache = {}

        def agent(text):
            if key() not in cache:
                cache[key()] = or_else(fallback, "search", "all")
            return use(cache[key()])

        return agent

    return make_agent


def with_slots(releases_after):
    def make_agent():
        slots = {"free": 5}

        async def agent(text):
            if not slots["free"]:
                return response(503, "Full.")
            slots["free"] -= 1
            try:
                answer = await call_tool("ask", text)
            except releases_after:
                slots["free"] += 1
                raise
            slots["free"] += 1
            return response(200, answer)

        return agent

    return make_agent


class StuckTests(RecoveryCase):
    def test_a_lock_that_an_error_keeps_hangs_the_next_visit(self):
        def make_agent():
            lock = threading.Lock()

            def agent(text):
                lock.acquire()
                call_tool("search", text)
                lock.release()

            return agent

        self.assertFails("hung in A's next visit.*lock.acquire", make_agent)

    def test_a_slot_lost_with_each_cancellation_shows_in_a_row_that_replays(self):
        message = self.failure(with_slots(Exception))
        self.assertRegex(message, "(?s)next visit is answered 503.*on 5 visits running")
        self.assertFails("answered 503", with_slots(Exception), replay=replay_in(message))
        self.assertPasses(with_slots(BaseException))

    def test_a_worker_that_a_fault_ends_is_a_failure(self):
        async def make_agent():
            jobs = asyncio.Queue()

            async def work():
                while True:
                    (await jobs.get()).set_result(await ask("hi"))

            async def agent(text):
                jobs.put_nowait(job := asyncio.get_running_loop().create_future())
                return await job

            worker = asyncio.create_task(work())
            yield agent
            worker.cancel()

        self.watch(ask)
        self.assertFails("hung.*A shared worker must catch", make_agent)

    def test_a_breaker_is_waited_out(self):
        self.assertPasses(with_breaker(60))

    def test_a_pause_is_no_hang_beside_a_thread_that_never_waits(self):
        def make_agent():
            stop = threading.Event()

            def spin():
                while not stop.is_set():
                    pass

            threading.Thread(target=spin, daemon=True).start()
            yield with_breaker(60)()
            stop.set()

        self.assertRecovers(make_agent, errors=["transient"], timeout=5)

    def test_a_breaker_in_a_module_is_waited_out_too(self):
        self.assertPasses(with_breaker(60, state={"failures": 0, "until": 0, "is_probing": False}))

    def test_a_breaker_whose_probe_is_never_freed_fails(self):
        self.assertFails("next visit raises Busy", with_breaker(60, frees_probe=False))

    def test_a_long_pause_needs_within(self):
        self.assertFails("raise within=", with_breaker(600))
        self.assertPasses(with_breaker(600), within=601)

    def test_a_flag_that_sticks_in_a_module_is_not_taken_for_a_quota(self):
        busy = []

        def agent(text):
            if busy:
                raise Busy
            busy.append(text)
            call_tool("search", text)
            busy.clear()

        self.assertFails("A new agent isn't well either", lambda: agent)

    def test_a_quota_that_runs_out_is_excused_and_the_pass_is_not_complete(self):
        def make_agent():
            used = Counter()

            def agent(text):
                used[me()] += 1
                return response(403, "") if used[me()] > 8 else response(200, call_tool("search", text))

            return agent

        result = self.assertRecovers(make_agent)
        self.assertFalse(result.complete)
        self.assertIn("quota", result.skipped["in_a_row"])

    def test_a_service_that_minds_an_open_conversation_gets_whole_ones(self):
        def make_agent():
            in_use = set()

            def agent(command):
                if command == "open":
                    is_taken = me() in in_use
                    in_use.add(me())
                    return response(409 if is_taken else 201, "")
                if command == "close":
                    in_use.discard(me())
                    return response(204, "")
                return response(200 if or_else(None, "search", command) else 502, "")

            return agent

        self.assertPasses(make_agent, lambda who: (command for command in ("open", "ask", "close")))

    def test_a_token_that_the_pauses_have_aged_is_no_failure(self):
        expires = time.time() + 900

        def agent(text):
            if time.time() > expires:
                raise PermissionError
            with suppress(Exception):
                return call_tool("search", text)
            time.sleep(240)
            return call_tool("search", text)

        result = self.assertRecovers(lambda: agent)
        self.assertNotIn("one_fault", result.skipped)


class PoisonTests(RecoveryCase):
    def test_a_cached_apology_fails(self):
        self.assertFails("lacks 'parcels', 'returns', and search isn't tried again", with_cache("Sorry."))

    def test_one_kept_for_a_single_caller_fails_too(self):
        self.assertFails("A's next visit gets an answer that lacks", with_cache("Sorry.", key=me))

    def test_an_optional_tool_may_stay_untried(self):
        self.assertPasses(with_cache("Sorry."), optional=["search"])

    def test_a_failed_read_that_is_kept_as_nothing_shows_in_later_calls(self):
        make_agent = with_cache([], use=lambda hits: call_tool("refund", hits))
        self.assertFails("calls refund without 'parcels'", make_agent)

    def test_an_answer_with_a_counter_and_a_time_is_not_poisoned(self):
        def make_agent():
            served = itertools.count()
            cache = []

            def agent(text):
                cache[:] = cache or call_tool("search", "all")
                return {"number": next(served), "at": time.strftime("%H:%M"), "hits": cache}

            return agent

        self.assertPasses(make_agent)


class SecondPlaceTests(RecoveryCase):
    def test_a_slot_that_only_a_tools_second_call_holds_must_be_released(self):
        def make_agent(releases):
            free = [1, 2, 3, 4, 5]

            def agent(text):
                call_tool("search", "a plan")
                if not free:
                    raise RuntimeError("No slot is free.")
                slot = free.pop()
                found = or_else(None, "search", text)
                if found or releases:
                    free.append(slot)
                return found

            return agent

        self.assertFails("raises RuntimeError", lambda: make_agent(False))
        self.assertPasses(lambda: make_agent(True))


class DroppedCallTests(RecoveryCase):
    def with_queue(self, survives):
        async def make_agent():
            jobs = asyncio.Queue()

            async def work():
                while True:
                    with suppress(survives):
                        await ask(await jobs.get())

            async def agent(text):
                jobs.put_nowait(text)
                return response(202, "Queued.")

            worker = asyncio.create_task(work())
            yield agent
            worker.cancel()

        return make_agent

    def test_a_queue_that_accepts_jobs_for_a_dead_worker_fails(self):
        self.watch(ask)
        self.assertFails("next visit no longer leads to a call of ask.*optional=", self.with_queue(ConnectionError))
        self.assertPasses(self.with_queue(Exception))

    def test_a_worker_that_wakes_every_few_seconds_must_survive_too(self):
        async def make_agent(survives):
            batch = []

            async def flush():
                while True:
                    await asyncio.sleep(5)
                    with suppress(survives):
                        if batch:
                            await ask(list(batch))
                            batch.clear()

            async def agent(text):
                batch.append(text)
                return "Noted."

            worker = asyncio.create_task(flush())
            yield agent
            worker.cancel()

        self.watch(ask)
        self.assertFails("no longer leads to a call of ask", lambda: make_agent(ConnectionError))
        self.assertRecovers(lambda: make_agent(Exception))

    def test_another_tool_may_take_the_place_of_one_for_good(self):
        def make_agent():
            tools = ["search", "search_elsewhere"]

            def agent(text):
                if not or_else(None, tools[0], text):
                    tools[0] = tools[1]
                return "Done."

            return agent

        self.catalog.register(lambda query: ["parcels"], name="search_elsewhere")
        self.assertRecovers(make_agent)

    def test_a_call_that_is_missing_by_chance_is_not_dropped(self):
        def sampling(chance):
            calls = itertools.count()

            def agent(text):
                if next(calls) < 9 or chance.random() < 0.6:  # Each usual visit happens to make it.
                    or_else(None, "search", text)
                return "Done."

            return lambda: agent

        for seed in range(3):
            self.assertRecovers(sampling(random.Random(seed)))
