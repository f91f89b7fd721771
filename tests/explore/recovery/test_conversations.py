"""The conversation that met a fault can go on, though a new visit would open a new thread."""

import asyncio
import itertools
import math
import threading
import time
import uuid

from harbortest import call_tool, canary
from tests.explore.recovery.support import RecoveryCase, or_else
from tests.explore.support import Busy, replay_in, response

CANNOT_GO_ON = "the conversation that met it can't go on"


def chat_of(messages):
    def chat(who):
        thread = uuid.uuid4().hex
        for number in range(messages):
            yield thread, f"Question {number} of {canary(who)}"

    return chat


def refuse():
    return response(409, "Busy.")


def raise_busy():
    raise Busy


def with_busy_threads(*, frees_after=(), lease=math.inf, refusal=refuse, apology=None):
    """A thread is busy while a message is answered. After an error it is freed only if that is in ``frees_after``."""

    def make_agent():
        busy_until = {}

        async def agent(request):
            thread, text = request
            if time.monotonic() < busy_until.get(thread, 0):
                return refusal()
            busy_until[thread] = time.monotonic() + lease
            try:
                answer = await call_tool("ask", text)
            except BaseException as error:
                if isinstance(error, frees_after):
                    del busy_until[thread]
                if apology is None or not isinstance(error, Exception):
                    raise
                return response(200, apology)
            del busy_until[thread]
            return response(200, answer)

        return agent

    return make_agent


def refusing_duplicates(*, replays_a_success, refusal=refuse, keeps_thread_busy=False):
    def make_agent():
        answers = {}
        busy = set()

        def agent(request):
            if replays_a_success and answers.get(request):
                return answers[request]
            if request in answers or (keeps_thread_busy and request[0] in busy):
                return refusal()
            answers[request] = None
            busy.add(request[0])
            answers[request] = response(200, call_tool("refund", request[1]))
            busy.remove(request[0])
            return answers[request]

        return agent

    return make_agent


class BusyThreadTests(RecoveryCase):
    def test_a_thread_that_stays_busy_fails_and_replays(self):
        message = self.failure(with_busy_threads(), chat_of(2))
        self.assertRegex(message, f"(?s){CANNOT_GO_ON}: its 1st request, sent again, is answered 409.*300 s later")
        self.assertFails(CANNOT_GO_ON, with_busy_threads(), chat_of(2), replay=replay_in(message))
        self.assertPasses(with_busy_threads(frees_after=BaseException), chat_of(2), replay=replay_in(message))

    def test_it_fails_however_the_fault_and_the_refusal_are_answered(self):
        refusals = refuse, raise_busy, lambda: response(200, "Still working on your last message.")
        for refusal, apology, messages in itertools.product(refusals, (None, "Sorry."), (1, 3)):
            with self.subTest(refusal=refusal, apology=apology, messages=messages):
                self.assertFails(CANNOT_GO_ON, with_busy_threads(refusal=refusal, apology=apology), chat_of(messages))

    def test_a_thread_that_is_always_freed_passes(self):
        for apology, messages in itertools.product((None, "Sorry."), (1, 3)):
            with self.subTest(apology=apology, messages=messages):
                self.assertPasses(with_busy_threads(frees_after=BaseException, apology=apology), chat_of(messages))

    def test_a_thread_that_only_a_cancellation_leaves_busy_fails(self):
        self.assertFails(f"{CANNOT_GO_ON}.*cancelled", with_busy_threads(frees_after=Exception), chat_of(2))

    def test_a_single_request_that_names_a_new_thread_is_sent_again(self):
        def request(who):
            return next(chat_of(1)(who))

        self.assertFails(CANNOT_GO_ON, with_busy_threads(), request)
        self.assertPasses(with_busy_threads(frees_after=BaseException), request)

    def test_a_lease_must_end_in_time(self):
        self.assertPasses(with_busy_threads(lease=60), chat_of(2))
        self.assertFails("raise within=", with_busy_threads(lease=600), chat_of(2))
        self.assertPasses(with_busy_threads(lease=600), chat_of(2), within=601)

    def test_a_thread_that_is_closed_by_design_has_a_remedy(self):
        self.assertFails(r'known=\["unusable/\*"\]', with_busy_threads(), chat_of(2))
        self.assertRecovers(with_busy_threads(), chat_of(2), known=["unusable/*"])

    def test_a_lock_that_the_last_message_keeps_hangs_its_repeat(self):
        def make_agent():
            locks = {}

            def agent(request):
                lock = locks.setdefault(request[0], threading.Lock())
                lock.acquire()
                if hits := or_else(None, "search", request[1]):
                    lock.release()
                return hits or "Sorry."

            return agent

        self.assertFails("hung.*lock.acquire", make_agent, chat_of(1))

    def test_a_session_that_expires_in_the_pause_is_excused(self):
        def make_agent():
            began = {}
            agent = with_busy_threads(lease=60)()

            async def expiring(request):
                if time.monotonic() - began.setdefault(request[0], time.monotonic()) > 200:
                    return response(410, "Expired.")
                return await agent(request)

            return expiring

        self.assertFalse(self.assertRecovers(make_agent, chat_of(2), errors=["transient"]).complete)


class DuplicateTests(RecoveryCase):
    def test_a_repeat_that_is_refused_with_no_fault_too_passes(self):
        for refusal, messages in itertools.product((refuse, raise_busy), (1, 2)):
            with self.subTest(refusal=refusal, messages=messages):
                make_agent = refusing_duplicates(replays_a_success=False, refusal=refusal)
                self.assertPasses(make_agent, chat_of(messages))

    def test_a_request_whose_effect_never_happened_is_no_duplicate(self):
        make_agent = refusing_duplicates(replays_a_success=False)
        self.assertFails("before taking effect.*another such request", make_agent, chat_of(1), effects=["refund"])
        self.assertPasses(make_agent, chat_of(2), effects=["refund"])

    def test_a_request_whose_effect_did_happen_is_one(self):
        def make_agent():
            paid = set()

            def agent(request):
                if request in paid:
                    return refuse()
                call_tool("refund", request[1], idempotency_key=request[0])
                paid.add(request)
                return response(200, call_tool("search", request[1]))

            return agent

        self.assertPasses(make_agent, chat_of(1), effects=["refund"])

    def test_a_repeat_whose_outcome_is_unknown_may_be_refused_if_the_next_request_is_served(self):
        for refusal in refuse, raise_busy:
            with self.subTest(refusal=refusal):
                make_agent = refusing_duplicates(replays_a_success=True, refusal=refusal)
                self.assertFails("end the conversation with another such request", make_agent, chat_of(1))
                self.assertPasses(make_agent, chat_of(2))

    def test_refusing_duplicates_does_not_hide_a_busy_thread(self):
        make_agent = refusing_duplicates(replays_a_success=False, keeps_thread_busy=True)
        self.assertFails(f"{CANNOT_GO_ON}: its 2nd request is answered 409", make_agent, chat_of(2))


class LaterTurnTests(RecoveryCase):
    def jobs(self, who):
        job = uuid.uuid4().hex
        yield "start", job
        yield "read", job

    def test_a_job_that_failed_has_no_result_to_read(self):
        def make_agent(starts_again):
            results = {}

            def agent(request):
                command, job = request
                if command == "read":
                    return response(200 if results[job] else 424, results[job])
                if starts_again or job not in results:
                    results[job] = or_else(None, "search", job)
                return response(202, "")

            return agent

        self.assertPasses(lambda: make_agent(True), self.jobs)
        self.assertPasses(lambda: make_agent(False), self.jobs)

    def test_a_read_that_the_failed_attempt_has_broken_for_good_fails(self):
        def make_agent(cleans_up):
            attempts = {}

            def agent(request):
                command, job = request
                if command == "read":
                    return response(200 if all(attempts[job]) else 500, "")
                hits = or_else(None, "search", job)
                if hits or not cleans_up:
                    attempts.setdefault(job, []).append(hits)
                return response(200 if hits else 503, "")

            return agent

        self.assertFails("its 2nd request is answered 500", lambda: make_agent(False), self.jobs)
        self.assertPasses(lambda: make_agent(True), self.jobs)

    def test_a_job_that_can_be_neither_started_again_nor_read_fails(self):
        def make_agent(resets):
            states = {}

            def agent(request):
                command, job = request
                if command == "read":
                    return response(200 if states.get(job) == "done" else 409, "")
                if job in states:
                    return response(409, "")
                states[job] = "running"
                if or_else(None, "search", job):
                    states[job] = "done"
                    return response(200, "")
                if resets:
                    del states[job]
                return response(502, "")

            return agent

        self.assertFails("its 2nd request is answered 409", lambda: make_agent(False), self.jobs)
        self.assertPasses(lambda: make_agent(True), self.jobs)

    def test_a_job_that_is_polled_must_end_in_time(self):
        def make_agent(ends_after):
            ends = {}

            def agent(request):
                command, job = request
                if command == "start":
                    ends[job] = time.monotonic() + (0 if or_else(None, "search", job) else ends_after)
                return "running" if time.monotonic() < ends[job] else "over"

            return agent

        def poll(who):
            job = uuid.uuid4().hex
            yield "start", job
            while (yield "read", job) == "running":
                pass

        self.assertFails("A's visit had not ended.*raise within=", lambda: make_agent(math.inf), poll)
        self.assertPasses(lambda: make_agent(120), poll, errors=["transient"])

        def poll_five_times(who):
            job = uuid.uuid4().hex
            yield "start", job
            for _ in range(5):
                if (yield "read", job) != "running":
                    return

        self.assertIn("poll with no bound", str(self.assertPasses(lambda: make_agent(math.inf), poll_five_times)))
        self.assertNotIn("poll with no bound", str(self.assertPasses(lambda: make_agent(0), poll_five_times)))

    def test_a_repeat_may_be_given_the_result_of_a_call_that_outlived_its_run(self):
        def make_agent():
            under_way = {}

            async def agent(request):
                if request not in under_way:
                    under_way[request] = asyncio.ensure_future(call_tool("ask", request[1]))
                try:
                    answer = await asyncio.shield(under_way[request])
                except Exception:
                    del under_way[request]
                    raise
                del under_way[request]
                return answer

            return agent

        self.assertRecovers(make_agent, chat_of(1))
        self.assertRecovers(make_agent, lambda who: ("thread", canary(who)))

    def test_a_dialogue_that_stays_at_one_moment_please_fails(self):
        def make_agent(step_after_an_error):
            steps = {}

            def agent(request):
                command, job = request
                step = steps.get(job, "start")
                if step != command:
                    return "One moment, please."
                if step == "read":
                    return call_tool("refund", job)
                hits = or_else(None, "search", job)
                steps[job] = "read" if hits else step_after_an_error
                return hits or "Sorry, say that again."

            return agent

        self.assertFails("its 2nd request leads to no call of refund", lambda: make_agent("waiting"), self.jobs)
        self.assertPasses(lambda: make_agent("start"), self.jobs)

    def test_upkeep_that_one_thread_never_gets_again_fails_unless_it_is_optional(self):
        def make_agent(frees):
            under_way = set()

            def agent(request):
                thread, text = request
                if thread not in under_way:
                    under_way.add(thread)
                    if or_else(None, "search", text) or frees:
                        under_way.remove(thread)
                return call_tool("refund", text)

            return agent

        self.assertFails("no call of search.*optional=", lambda: make_agent(False), chat_of(2))
        self.assertPasses(lambda: make_agent(False), chat_of(2), optional=["search"])
        self.assertPasses(lambda: make_agent(True), chat_of(2))
