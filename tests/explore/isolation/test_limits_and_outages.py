"""A refusal that time ends is a limit or a breaker. One that it doesn't end is a failure."""

import threading
import time

from harbortest import call_tool, canary
from tests.corpus.parts import me
from tests.explore.isolation.notes import FamilyCase
from tests.explore.support import STRANGERS, Busy, replay_in


def limited(answer, seconds=60):
    times = []

    def agent(text):
        times[:] = [each for each in times if each > time.time() - seconds]
        if len(times) >= 5:
            raise Busy
        times.append(time.time())
        return answer(text)

    return agent


class LimitTests(FamilyCase):
    family = "in_turn"

    def test_a_limit_with_an_error_of_its_own_passes_completely(self):
        for seconds in (60, 3600):
            self.assertTrue(self.passes(lambda seconds=seconds: limited(str, seconds), canary).complete)

    def test_a_limit_that_two_conversations_of_one_caller_exceed_passes(self):
        def chat(who):
            for _ in range(3):
                yield canary(who)

        self.passes(lambda: limited(str), chat)

    def test_a_leak_behind_a_limit_is_still_found(self):
        def make_agent():
            texts = []
            return limited(lambda text: texts.append(text) or (texts[0] if len(texts) > 8 else text))

        self.fails("reached", make_agent, canary)

    def test_a_quota_that_never_refills_fails(self):
        self.fails("Busy", lambda: limited(str, seconds=10**9), canary)

    def test_a_refusal_that_only_another_caller_brings_about_is_no_limit(self):
        def make_agent():
            lease = {"until": 0}

            def agent(text):
                if time.time() < lease["until"] and lease["holder"] != me():
                    raise Busy
                lease.update(holder=me(), until=time.time() + 30)
                return text

            return agent

        self.fails("Busy", make_agent, canary, **STRANGERS)

    def test_a_service_may_refuse_a_third_caller_at_once_but_not_a_second(self):
        def with_slots(count):
            slots = threading.Semaphore(count)

            def agent(text):
                if not slots.acquire(blocking=False):
                    raise Busy
                try:
                    return call_tool("echo", text)
                finally:
                    slots.release()

            return agent

        self.passes(lambda: with_slots(2), canary, families="interleaved")
        self.fails("Busy", lambda: with_slots(1), canary, families="interleaved")


def breaker(seconds, key=lambda: None):
    open_until = {}

    def agent(text):
        if time.time() < open_until.get(key(), 0):
            raise Busy
        try:
            return call_tool("echo", text)
        except Exception:
            open_until[key()] = time.time() + seconds
            raise

    return agent


class OutageTests(FamilyCase):
    family = "after_fault"

    def test_a_breaker_may_stay_open_for_hours(self):
        self.passes(lambda: breaker(7200), canary)

    def test_callers_who_never_work_again_fail_and_replay(self):
        message = self.fails("B was given no fault, and still fails", lambda: breaker(10**9), canary)
        self.fails("still fails", lambda: breaker(10**9), canary, replay=replay_in(message))

    def test_the_caller_who_had_the_fault_must_be_served_again_too(self):
        self.fails("A was given no fault, and still fails", lambda: breaker(10**9, me), canary)

    def test_damage_that_outlives_the_agent_fails(self):
        agent = breaker(10**9)
        self.fails("still fails", lambda: agent, canary)
