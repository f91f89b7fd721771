"""Awaited checks of a service whose lifespan ran on the test's own loop, for any async test runner."""

from contextlib import asynccontextmanager

import httpx

from .apps import asgi_app
from .desks import Racing, Retrying, Untidy, charge, charges


class Service:
    """Its queue and its workers work only on the loop that started it."""

    @asynccontextmanager
    async def running(self):
        self.app = app = asgi_app()
        async with app.router.lifespan_context(app), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            self.client = client
            yield self

    def agent(self, desk, path):
        self.app.desk = desk
        return lambda text: self.client.get(f"http://127.0.0.1{path}", params={"text": text})


async def check_race(assert_isolated, service, is_buggy, **options):
    return await assert_isolated(lambda: service.agent(Racing(is_buggy), "/async"), scope="tenant", **options)


async def check_worker(watch, assert_isolated, service, is_buggy):
    watch(charge)
    return await assert_isolated(lambda: service.agent(Untidy(is_buggy), "/worker"), scope="tenant")


async def check_retry(watch, run_once, assert_survives_faults, service, is_buggy, **options):
    async def scenario():
        charges.clear()
        await run_once(service.agent(Retrying(is_buggy), "/worker"), "tea")
        assert len(charges["tea"]) <= 1, "charged twice"

    watch(charge)
    return await assert_survives_faults(scenario, **options)
