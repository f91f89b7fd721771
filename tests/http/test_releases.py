"""A client's release is judged when that client is used, never because it is installed."""

import asyncio
from contextlib import suppress
from unittest import mock

from harbortest import HarborError, HarborTestCase, called
from tests.http.clients import Ask, aiohttp, by_aiohttp, by_requests
from tests.http.server import Server


class ReleaseTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.ask = Ask(f"{Server(self).url}/charges")

    def check_only_aiohttp_is_refused(self, reason):
        def forgiving(ask):
            with suppress(Exception):
                asyncio.run(by_aiohttp(ask))

        self.assertEventCount(self.runOnce(by_requests, self.ask), called("pay"), 1)
        self.assertRaisesRegex(HarborError, reason, self.runOnce, forgiving, self.ask)

    def test_one_that_is_too_old_stops_only_a_run_that_uses_it(self):
        with mock.patch.object(aiohttp, "__version__", "3.9.5"):
            self.watchHttp(pay="/charges")
        self.check_only_aiohttp_is_refused(r"aiohttp 3\.9\.5\. Install 'aiohttp>=")

    def test_one_that_lacks_a_private_name_stops_only_a_run_that_uses_it(self):
        with mock.patch.object(aiohttp, "StreamReader", object):
            self.watchHttp(pay="/charges")
        self.check_only_aiohttp_is_refused("this release of aiohttp.*_wait")

    def test_a_new_one_is_watched(self):
        with mock.patch.object(aiohttp, "__version__", "9.0"):
            self.watchHttp(pay="/charges")
        self.assertEventCount(self.runOnce(by_aiohttp, self.ask), called("pay"), 1)
