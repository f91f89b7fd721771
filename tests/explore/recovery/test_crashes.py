"""The rule on crashes, which assertRecovers and assertSurvivesFaults share."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from harbortest import call_tool
from tests.explore.recovery.support import RecoveryCase, or_else
from tests.support import failure_of

log = logging.getLogger("shop")


def first_hit(text):
    return or_else([], "search", text)[0]


class CrashTests(RecoveryCase):
    def sweep(self, agent):
        return self.assertSurvivesFaults(lambda: self.runOnce(agent, "hi", check=False))

    def assertBothFail(self, words, agent):
        self.assertFails(words, lambda: agent)
        self.assertRegex(failure_of(self.sweep, agent), f"(?s){words}")

    def assertBothPass(self, agent):
        self.assertPasses(lambda: agent)
        self.assertTrue(self.sweep(agent).complete)

    def test_a_failed_lookup_is_a_crash(self):
        self.assertBothFail("a run that crashed.*IndexError", first_hit)

    def test_a_key_error_that_is_raised_on_purpose_is_giving_up(self):
        def agent(text):
            if not or_else([], "search", text):
                raise KeyError(text)

        self.assertBothPass(agent)

    def test_a_crash_in_a_thread_is_found(self):
        def agent(text):
            thread = threading.Thread(target=first_hit, args=[text])
            thread.start()
            thread.join()

        self.assertBothFail("a thread that crashed", agent)

    def test_a_crash_in_a_task_that_nobody_awaits_is_found(self):
        async def in_the_background(text):
            first_hit(text)

        async def agent(text):
            await asyncio.wait([asyncio.create_task(in_the_background(text))])

        self.assertBothFail("a task that crashed", agent)

    def test_a_crash_in_a_job_counts_unless_somebody_asks_how_it_ended(self):
        def agent(text, asks):
            with ThreadPoolExecutor(1) as pool:
                job = pool.submit(first_hit, text)
            return "Sorry." if asks and job.exception() else "Done."

        self.assertBothFail("a job that crashed", lambda text: agent(text, asks=False))
        self.assertBothPass(lambda text: agent(text, asks=True))

    def test_a_crash_that_a_catch_all_logs_is_found_and_the_remedy_named(self):
        def agent(text):
            try:
                return first_hit(text)
            except Exception:
                log.exception("unhandled")
                return "Sorry."

        self.assertBothFail("only logged.*`except IndexError:`", agent)

    def test_an_error_that_its_handler_names_is_a_planned_fallback(self):
        def agent(text):
            try:
                return first_hit(text)
            except (OSError, LookupError):
                log.exception("nothing found")
                return "Sorry."

        self.assertBothPass(agent)

    def test_an_injected_error_is_no_crash_whatever_its_type(self):
        self.catalog.register(lambda: "ok", name="odd", errors={"permanent": TypeError})
        self.assertBothPass(lambda text: call_tool("odd"))
