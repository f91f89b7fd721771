"""Skipped time is added once to a date that freezegun or time-machine has set."""

import asyncio
import datetime
import socket
import time
import unittest
from time import time as imported_time

from harbortest import HarborTestCase, Harness

from ..integrations import require
from . import libraries

require("freezegun", "time_machine")

import freezegun  # noqa: E402
import time_machine  # noqa: E402

DAY = 86400
NEW_YEAR = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
WAYS_TO_SET_THE_DATE = {
    "frozen": lambda: freezegun.freeze_time(NEW_YEAR),
    "ticking": lambda: freezegun.freeze_time(NEW_YEAR, tick=True),
    "real_asyncio": lambda: freezegun.freeze_time(NEW_YEAR, real_asyncio=True),
    "travelled": lambda: time_machine.travel(NEW_YEAR, tick=False),
    "travelled and ticking": lambda: time_machine.travel(NEW_YEAR),
}


async def days_after_sleeping(days):
    await asyncio.sleep(days * DAY)
    stamps = time.time(), imported_time(), time.time_ns() / 1e9, datetime.datetime.now(datetime.UTC).timestamp()
    return {*(round((stamp - NEW_YEAR.timestamp()) / DAY) for stamp in stamps), time.gmtime().tm_mday - 1}


class DateTests(unittest.TestCase):
    def test_a_date_that_is_set_before_the_first_run_moves_by_what_is_skipped(self):
        for name, set_date in WAYS_TO_SET_THE_DATE.items():
            with self.subTest(name), set_date(), Harness() as harness:
                self.assertEqual(harness.run_once(days_after_sleeping, 2, virtual_time=True).output, {2})

    def test_a_date_that_is_set_later_leaves_out_what_was_skipped_before(self):
        for name, set_date in WAYS_TO_SET_THE_DATE.items():
            with self.subTest(name), Harness() as harness:
                harness.run_once(lambda _: time.sleep(5 * DAY), virtual_time=True)
                with set_date():
                    self.assertEqual(harness.run_once(days_after_sleeping, 2, virtual_time=True).output, {2})
                ahead = harness.run_once(lambda _: time.time()).output - time.time()
                self.assertEqual(round(ahead / DAY), 7)

    def test_under_a_frozen_date_a_sleep_ends_though_a_connection_keeps_time_real(self):
        near, _ = map(self.enterContext, socket.socketpair())

        async def agent(_):
            asyncio.get_running_loop().add_reader(near, int)
            return await asyncio.sleep(0.05, "woke")

        with freezegun.freeze_time(NEW_YEAR), Harness() as harness:
            self.assertEqual(harness.run_once(agent, virtual_time=True).output, "woke")

    def test_freezegun_still_finds_every_module_in_a_later_test(self):
        with Harness() as harness:
            harness.run_once(str, virtual_time=True)
            with freezegun.freeze_time(NEW_YEAR):
                pass
        with freezegun.freeze_time(NEW_YEAR):
            self.assertEqual(imported_time(), NEW_YEAR.timestamp())


class StoredNowTests(HarborTestCase):
    def test_under_time_machine_it_is_moved_once(self):
        now = datetime.datetime.now
        with libraries.time_machine():
            result = self.runOnce(lambda _: time.sleep(2 * DAY) or now(), virtual_time=True)
        self.assertEqual((type(result.output), result.output.day), (datetime.datetime, 3))
