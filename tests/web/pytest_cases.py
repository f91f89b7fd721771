"""Async tests for pytest to run, under pytest-asyncio or anyio's plugin. The one named for a failure must fail."""

import pytest
from test_pytest_example import harbor  # noqa: F401

from .awaited import Service, check_race, check_retry, check_worker


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def service():
    async with Service().running() as running:
        yield running


@pytest.fixture
def kit(request):
    return request.getfixturevalue("harbor")


async def test_a_race_in_a_handler_is_found(kit, service):
    assert (await check_race(kit.assert_isolated_async, service, False)).complete
    with pytest.raises(AssertionError, match=r"(?s)reached.*interleaved"):
        await check_race(kit.assert_isolated_async, service, True)


async def test_a_leak_in_the_lifespans_worker_is_found(kit, service):
    assert (await check_worker(kit.watch, kit.assert_isolated_async, service, False)).complete
    with pytest.raises(AssertionError, match=r"(?s)reached.*after_fault"):
        await check_worker(kit.watch, kit.assert_isolated_async, service, True)


async def test_a_sweep_finds_a_repeat(kit, service):
    methods = kit.watch, kit.run_once_async, kit.assert_survives_faults_async
    assert (await check_retry(*methods, service, False)).complete
    with pytest.raises(AssertionError, match="charged twice"):
        await check_retry(*methods, service, True)


async def test_the_service_may_start_before_the_harness(service, kit):
    methods = kit.watch, kit.run_once_async, kit.assert_survives_faults_async
    assert (await check_retry(*methods, service, False)).complete
    with pytest.raises(AssertionError, match="charged twice"):
        await check_retry(*methods, service, True)


async def test_around_may_be_async(kit):
    service = Service()
    assert (await check_race(kit.assert_isolated_async, service, False, around=service.running)).complete
    with pytest.raises(AssertionError, match="reached"):
        await check_race(kit.assert_isolated_async, service, True, around=service.running)


async def test_fails_at_teardown_on_a_forgotten_await(kit):
    kit.assert_isolated_async(lambda: str)
