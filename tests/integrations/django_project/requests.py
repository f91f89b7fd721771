"""Runs that go through Django's test clients, to sync and async views."""

import asyncio
import time

from asgiref.sync import sync_to_async
from django.http import HttpResponse
from django.test import AsyncClient, Client, TestCase, override_settings
from django.urls import path

from harbortest import HarborTestCase, called, canary, current_run

from .models import Note
from .shop import save, texts

LEAK = "data of .* reached"
shared = {}


def think(text):
    if "refuse" in text:
        raise ValueError(text)


def sync_view(request, bug):
    tenant, text = request.GET["tenant"], request.GET["text"]
    state = shared if bug == "race" else {}
    state["tenant"] = tenant
    think(text)
    try:
        save(tenant, text)
    except ConnectionError:
        time.sleep(600)
        if bug == "retry" or not texts(text=text):
            save(tenant, text)
    return HttpResponse(" ".join(texts(tenant=state["tenant"])))


async def async_view(request, bug):
    await asyncio.sleep(0.001)
    return await sync_to_async(sync_view)(request, bug)


urlpatterns = [path("sync/<bug>", sync_view), path("async/<bug>", async_view)]


@override_settings(ROOT_URLCONF=__name__)
class Requests(HarborTestCase, TestCase):
    def setUp(self):
        self.watch(think, save)

    def agent(self, client, url):
        return lambda text: client.get(url, {"tenant": current_run().identity.tenant_id, "text": text})


class ViewChecks:
    def test_a_correct_view_passes_from_a_sync_test(self):
        report = self.assertIsolated(lambda: self.agent(self.kind(), f"{self.url}/none"), scope="tenant")
        self.assertTrue(report.by_family["interleaved"])

    async def test_a_correct_view_passes_from_an_async_test(self):
        report = await self.assertIsolatedAsync(lambda: self.agent(self.kind(), f"{self.url}/none"), scope="tenant")
        self.assertTrue(report.by_family["interleaved"])
        self.assertEqual(await Note.objects.acount(), 0)

    def test_a_race_is_caught_from_a_sync_test(self):
        with self.assertRaisesRegex(AssertionError, LEAK):
            self.assertIsolated(lambda: self.agent(self.kind(), f"{self.url}/race"), scope="tenant")

    async def test_a_race_is_caught_from_an_async_test(self):
        with self.assertRaisesRegex(AssertionError, LEAK):
            await self.assertIsolatedAsync(lambda: self.agent(self.kind(), f"{self.url}/race"), scope="tenant")

    def test_a_views_calls_and_sleeps_are_the_runs(self):
        self.simulateFailure("save")
        result = self.runOnce(self.agent(self.kind(), f"{self.url}/none"), "new", virtual_time=True)
        self.assertEventCount(result, called("save"), 2)

    def test_a_sweep_finds_a_double_write_and_passes_its_twin(self):
        def scenario(bug):
            self.runOnce(self.agent(self.kind(), f"{self.url}/{bug}"), "new", check=False)
            self.assertLessEqual(Note.objects.count(), 1)

        self.assertSurvivesFaults(lambda: scenario("none"))
        with self.assertRaisesRegex(AssertionError, "2 not less than or equal to 1"):
            self.assertSurvivesFaults(lambda: scenario("retry"))

    def test_a_views_exception_reaches_only_its_own_caller(self):
        self.assertIsolated(
            lambda: self.agent(self.kind(), f"{self.url}/none"),
            lambda who: f"refuse {canary(who)}",
            scope="tenant",
            ok=lambda result: isinstance(result.error, ValueError),
            families=["interleaved", "between_lines"],
        )


class SyncClientSyncViewTests(ViewChecks, Requests):
    kind, url = Client, "/sync"


class SyncClientAsyncViewTests(ViewChecks, Requests):
    kind, url = Client, "/async"


class AsyncClientSyncViewTests(ViewChecks, Requests):
    kind, url = AsyncClient, "/sync"

    async def test_an_async_sweep_skips_a_sync_views_sleep(self):
        async def scenario():
            await self.runOnceAsync(self.agent(self.async_client, f"{self.url}/retry"), "new", check=False)
            self.assertLessEqual(await Note.objects.acount(), 1)

        with self.assertRaisesRegex(AssertionError, "2 not less than or equal to 1"):
            await self.assertSurvivesFaultsAsync(scenario)


class AsyncClientAsyncViewTests(ViewChecks, Requests):
    kind, url = AsyncClient, "/async"
