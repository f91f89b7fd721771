"""A call that outlasts the agent's own timeout must not answer the next caller."""

import asyncio

from harbortest import call_tool, canary
from tests.explore.isolation.notes import FamilyCase


def behind_a_lock(answers_its_own_caller):
    lock, latest, tasks = asyncio.Lock(), {}, []

    async def ask(text, inbox):
        reply = await asyncio.gather(call_tool("model_async", text), return_exceptions=True)
        (inbox if answers_its_own_caller else latest["inbox"]).put_nowait(str(reply))

    async def agent(text):
        await call_tool("request_async", audit="begun")
        async with lock:
            latest["inbox"] = inbox = asyncio.Queue()
            tasks.append(asyncio.create_task(ask(text, inbox)))
            return await asyncio.wait_for(inbox.get(), 5)

    return agent


class LateReplyTests(FamilyCase):
    family = "after_fault"

    def test_a_late_reply_in_the_next_callers_inbox_fails(self):
        self.fails("reached.*slow:late", lambda: behind_a_lock(False), canary)

    def test_a_late_reply_that_nobody_reads_passes(self):
        self.passes(lambda: behind_a_lock(True), canary)
