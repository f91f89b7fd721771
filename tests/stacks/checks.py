"""A race, a sweep and a run on virtual time, each with a verdict that no other library may change."""

import asyncio
import datetime
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import current_run

from ..support import failure_of

HOUR = 3600


def model(text):
    return f"Re: {text}"


def refund(key):
    refunds.add(key)


refunds = set()


class Desk:
    async def careful(self, text):
        return await asyncio.to_thread(model, text)

    async def racy(self, text):
        self.text = text
        await asyncio.to_thread(model, text)
        return self.text


def race(harness):
    assert harness.assert_isolated(lambda: Desk().careful, families=["interleaved"], scope="tenant").complete
    assert "reached" in failure_of(harness.assert_isolated, lambda: Desk().racy, families=["interleaved"])


def sweep(harness):
    def agent(key_for):
        with ThreadPoolExecutor(1) as pool:
            for attempt in range(2):
                if pool.submit(refund, key_for(attempt)).exception() is None:
                    return
                time.sleep(60)

    def refunds_once(key_for):
        refunds.clear()
        harness.run_once(agent, key_for)
        assert len(refunds) <= 1, "refunded twice"

    assert harness.assert_survives_faults(lambda: refunds_once(lambda attempt: "key")).complete
    assert "refunded twice" in failure_of(harness.assert_survives_faults, lambda: refunds_once(str))


def virtual_time(harness):
    def hours_taken(sleep):
        stamp, date = time.time(), datetime.datetime.now()
        sleep()
        return round((time.time() - stamp) / HOUR), round((datetime.datetime.now() - date).total_seconds() / HOUR)

    def on_a_timer():
        runs = []
        timer = threading.Timer(HOUR, lambda: runs.append(current_run()))
        timer.start()
        timer.join()
        assert runs == [current_run()]

    for sleep in lambda: time.sleep(HOUR), lambda: asyncio.run(asyncio.sleep(HOUR)), on_a_timer:
        assert harness.run_once(hours_taken, sleep, virtual_time=True).output == (1, 1)


def run_all(harness):
    harness.watch(model, refund)
    race(harness)
    sweep(harness)
    virtual_time(harness)
