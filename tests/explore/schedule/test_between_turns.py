"""A conversation's next turn waits for the work that the last one left, but not for timers that are no work."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import call_tool, canary
from tests.explore.support import IsolationCase

FAMILIES = ["in_turn", "interleaved"]


def note_then_recall(who):
    yield str(who), canary(who)
    yield str(who), None


def answering(notes, hand_over):
    """Return a webhook that stores a note later, and raises if it is asked for one that isn't there yet."""

    def agent(request):
        chat, text = request
        if text is None:
            return notes[chat]
        hand_over(chat, text)
        return "ack"

    return agent


class WorkAfterTheReplyTests(IsolationCase):
    def passes(self, make_agent):
        result = self.assertIsolated(make_agent, note_then_recall, scope="tenant", families=FAMILIES)
        self.assertTrue(result.complete, result)

    def test_a_job_in_a_pool_of_one_is_waited_for_even_behind_another_callers(self):
        def make_agent():
            notes = {}

            def store(chat, text):
                time.sleep(5)
                notes[chat] = call_tool("echo", text)

            with ThreadPoolExecutor(1) as pool:
                yield answering(notes, lambda chat, text: pool.submit(store, chat, text))

        self.passes(make_agent)

    def test_a_shared_workers_queue_is_waited_for(self):
        def make_agent():
            notes = {}
            jobs = queue.Queue()

            def serve():
                for chat, text in iter(jobs.get, None):
                    time.sleep(0.2)
                    notes[chat] = text

            threading.Thread(target=serve, daemon=True).start()
            yield answering(notes, lambda *job: jobs.put(job))
            jobs.put(None)

        self.passes(make_agent)

    def test_a_task_is_waited_for_but_the_timer_that_ends_its_session_is_not(self):
        def make_agent():
            notes = {}
            tasks = []

            async def store_for_a_while(chat, text):
                await asyncio.sleep(0.5)
                notes[chat] = text
                await asyncio.sleep(1800)
                notes.pop(chat, None)

            sync = answering(notes, lambda *job: tasks.append(asyncio.create_task(store_for_a_while(*job))))

            async def agent(request):
                return sync(request)

            return agent

        self.assertIsolated(make_agent, note_then_recall, scope="tenant", families="in_turn")
