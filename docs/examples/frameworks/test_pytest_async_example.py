import pytest
from fastapi import FastAPI
from httpx import ASGITransport, AsyncClient

from harbortest import Harness

app = FastAPI()


@app.get("/echo")
async def echo(text: str):
    return text


@pytest.fixture
def harbor():
    with Harness() as harness:
        yield harness


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def client():
    async with app.router.lifespan_context(app), AsyncClient(transport=ASGITransport(app)) as client:
        yield client


@pytest.mark.anyio
async def test_callers_never_see_each_other(harbor, client):
    async def ask(text):
        return await client.get("http://127.0.0.1/echo", params={"text": text})

    await harbor.assert_isolated_async(lambda: ask)
